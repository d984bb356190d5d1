/* Fast hashes for in-memory tables. They are not stable across versions: store none. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_u64(uint64_t value)
{
	value = (value ^ value >> 32) * 0x9e3779b97f4a7c15u;
	return value ^ value >> 29;
}

static inline uint64_t hash_pair(uint64_t a, uint64_t b)
{
	return hash_u64(hash_u64(a) * 0xbf58476d1ce4e5b9u + b);
}

static inline uint64_t hash_bytes(const void *data, size_t size)
{
	const uint8_t *at = data;
	uint64_t hash = size, word;

	for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
		memcpy(&word, at, sizeof word);
		hash = hash_pair(hash, word);
	}
	word = 0;
	if (size)
		memcpy(&word, at, size);
	return hash_pair(hash, word);
}
