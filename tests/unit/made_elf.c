#include "tests/unit/made_elf.h"

#define HEADERS_SIZE 0x140

void made_int(const struct made_elf *elf, struct bytes *out, size_t size, uint64_t value)
{
	if (size == 0)
		size = elf->header.is_64 ? 8 : 4;
	for (size_t i = 0; i < size; i++)
		bytes_u8(out, (uint8_t)(value >> 8 * (elf->header.big_endian ? size - 1 - i : i)));
}

uint64_t made_next_address(struct made_elf *elf)
{
	bytes_zeros(&elf->file, MAX(ALIGN_UP(elf->file.size, 16), HEADERS_SIZE) - elf->file.size);
	return MADE_BASE + elf->file.size;
}

struct elf_section *made_section(struct made_elf *elf, const char *name, uint32_t type,
				 const void *data, size_t size)
{
	uint64_t address = made_next_address(elf);

	if (elf->sections.count == 0) {
		vec_resize(&elf->sections, 1);
		bytes_u8(&elf->names, 0);
	}
	vec_push(&elf->sections, (struct elf_section){ .name_offset = (uint32_t)elf->names.size,
						       .type = type,
						       .address = address,
						       .file_offset = elf->file.size,
						       .size = size });
	bytes_add(&elf->names, name, strlen(name) + 1);
	bytes_add(&elf->file, data, size);
	return &elf->sections.items[elf->sections.count - 1];
}

void made_segment(struct made_elf *elf, uint32_t type)
{
	const struct elf_section *last = &elf->sections.items[elf->sections.count - 1];

	vec_push(&elf->segments,
		 (struct elf_segment){ type, 0, last->file_offset, last->address, last->size });
}

/* Pairs of a size and a value. */
#define ADD_FIELDS(elf, out, ...)                                               \
	do {                                                                    \
		const uint64_t fields[] = { __VA_ARGS__ };                      \
		for (size_t at = 0; at < ARRAY_SIZE(fields); at += 2)           \
			made_int(elf, out, (size_t)fields[at], fields[at + 1]); \
	} while (0)

static void add_headers(const struct made_elf *elf, struct bytes *out, uint64_t sections_offset)
{
	const struct elf_header *h = &elf->header;
	size_t count = elf->without_sections ? 0 : elf->sections.count;

	bytes_text(out, "\177ELF");
	ADD_FIELDS(elf, out, 1, 1 + h->is_64, 1, 1 + h->big_endian, 1, 1, 1, 0, 8, 0, 2, h->type, 2,
		   h->machine, 4, 1, 0, h->entry, 0, h->is_64 ? 64 : 52, 0,
		   count ? sections_offset : 0, 4, 0, 2, 0, 2, h->is_64 ? 56 : 32, 2,
		   elf->segments.count, 2, h->is_64 ? 64 : 40, 2, count, 2, count - 1);
	VEC_FOR_EACH (s, &elf->segments) {
		made_int(elf, out, 4, s->type);
		if (h->is_64)
			made_int(elf, out, 4, s->flags);
		ADD_FIELDS(elf, out, 0, s->file_offset, 0, s->address, 0, 0, 0, s->file_size, 0,
			   s->file_size);
		if (!h->is_64)
			made_int(elf, out, 4, s->flags);
		made_int(elf, out, 0, 1);
	}
}

struct elf_source made_finish(struct made_elf *elf)
{
	AUTO(bytes_deinit) struct bytes headers = { 0 };
	size_t sections_offset;

	made_section(elf, ".shstrtab", SECTION_STRTAB, NULL, 0);
	elf->sections.items[elf->sections.count - 1].size = elf->names.size;
	bytes_add(&elf->file, elf->names.data, elf->names.size);
	sections_offset = elf->file.size;
	vec_push(&elf->segments, (struct elf_segment){ SEGMENT_LOAD, SEGMENT_EXECUTABLE, 0,
						       MADE_BASE, sections_offset });
	VEC_FOR_EACH (s, &elf->sections)
		ADD_FIELDS(elf, &elf->file, 4, s->name_offset, 4, s->type, 0, s->flags, 0,
			   s->address, 0, s->file_offset, 0, s->size, 4, s->link, 4, 0, 0, 1, 0,
			   s->entry_size);
	add_headers(elf, &headers, sections_offset);
	if (headers.size > HEADERS_SIZE)
		abort();
	memcpy(elf->file.data, headers.data, headers.size);
	return elf_source_from_memory(elf->file.data, elf->file.size);
}

void made_elf_deinit(struct made_elf *elf)
{
	bytes_deinit(&elf->file);
	bytes_deinit(&elf->names);
	vec_deinit(&elf->sections);
	vec_deinit(&elf->segments);
}

void for_each_damage(const struct bytes *intact, void (*visit)(const struct bytes *damaged))
{
	for (size_t size = 1; size <= intact->size; size++) {
		/* A copy of the exact size, so that a sanitizer sees any read past it. */
		AUTO(bytes_deinit) struct bytes copy = { xmemdup(intact->data, size), size, size };

		visit(&copy);
		for (size_t bit = 0; size == intact->size && bit < 8 * size; bit++) {
			copy.data[bit / 8] ^= 1 << bit % 8;
			visit(&copy);
			copy.data[bit / 8] ^= 1 << bit % 8;
		}
	}
}
