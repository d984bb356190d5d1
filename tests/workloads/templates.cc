// To be compiled, not run: it keeps a C++ compiler busy, in all its passes, for half a minute.
#include <algorithm>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

template <int N> struct Item {
	std::string name;
	int rank;

	bool operator<(const Item &other) const
	{
		return rank % (N + 2) < other.rank % (N + 2);
	}
};

template <int N> size_t shuffle(const std::vector<std::string> &names)
{
	std::vector<Item<N>> items;
	std::map<Item<N>, std::shared_ptr<Item<N>>> sorted;
	std::unordered_map<int, std::function<Item<N>()>> makers;

	for (const auto &name : names)
		items.push_back({ name, static_cast<int>(name.size()) });
	std::stable_sort(items.begin(), items.end());
	for (const auto &item : items) {
		sorted[item] = std::make_shared<Item<N>>(item);
		makers[item.rank] = [item] { return item; };
	}
	return sorted.size() + makers.size();
}

template <int... N>
size_t shuffle_all(const std::vector<std::string> &names, std::integer_sequence<int, N...>)
{
	return (shuffle<N>(names) + ...);
}

size_t shuffle_many(const std::vector<std::string> &names)
{
	return shuffle_all(names, std::make_integer_sequence<int, 40>());
}
