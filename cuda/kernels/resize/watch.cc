#include "kernels/resize/watch.h"

#include <atomic>
#include <mutex>
#include <utility>

namespace jaxops::resize {
namespace {

std::atomic<bool> watching;
std::mutex mutex;
Choice forced_choice;
std::vector<Launch> launches;

bool is_allowed(const Choice& choice) {
  const auto allows = [](const std::string& forced, const std::string& name) {
    return forced.empty() || forced == name;
  };
  const auto& [kernel, variant, tile] = choice;
  const auto& [forced_kernel, forced_variant, forced_tile] = forced_choice;
  return allows(forced_kernel, kernel) && allows(forced_variant, variant) &&
         allows(forced_tile, tile);
}

}  // namespace

Choice choice_of(const Offer& offer) {
  std::string tile;
  for (const int number : offer.tile) tile += (tile.empty() ? "" : " ") + std::to_string(number);
  return {std::string(offer.kernel), std::string(offer.variant), tile};
}

std::vector<Launch> watch(std::optional<Choice> forced) {
  const std::lock_guard lock(mutex);
  watching = forced.has_value();
  forced_choice = forced.value_or(Choice{});
  return std::exchange(launches, {});
}

bool is_watching() { return watching; }

const Offer* record_choice(const Offers& offers) {
  const std::lock_guard lock(mutex);
  const Offer* first = nullptr;
  Launch launch;
  for (const Offer& offer : offers) {
    Choice choice = choice_of(offer);
    if (!is_allowed(choice)) continue;
    if (!first) first = &offer;
    launch.push_back(std::move(choice));
  }
  if (first) launches.push_back(std::move(launch));
  return first;
}

}  // namespace jaxops::resize
