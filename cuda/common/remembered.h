#pragma once

#include <map>
#include <utility>

namespace jaxops {

// A search for tiles can take longer than the kernel, so each thread remembers the last results of
// each call site. The result lasts until that site's next call.
template <class Key, class Search>
const auto& remembered(Key key, Search search) {
  constexpr size_t kRemembered = 256;
  thread_local std::map<Key, decltype(search())> results;
  if (const auto found = results.find(key); found != results.end()) return found->second;
  if (results.size() == kRemembered) results.clear();
  return results.emplace(std::move(key), search()).first->second;
}

}  // namespace jaxops
