// Lets a developer see and force the choice of kernel, in the whole process.
#pragma once

#include <optional>
#include <string>
#include <tuple>

#include "kernels/resize/shared/offer.h"

namespace jaxops::resize {

// An offer's kernel, variant and tile.
using Choice = std::tuple<std::string, std::string, std::string>;

Choice choice_of(const Offer& offer);

// All that could have run, as far as the forced choice allows. The first did.
using Launch = std::vector<Choice>;

// Launches are recorded while a choice is set, in which an empty name allows any. Returns those
// since the last call.
std::vector<Launch> watch(std::optional<Choice> forced);

bool is_watching();

// The first offer that the forced choice allows, if any.
const Offer* record_choice(const Offers& offers);

}  // namespace jaxops::resize
