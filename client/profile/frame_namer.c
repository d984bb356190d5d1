#include "client/profile/frame_namer.h"

#include "client/profile/java.h"

#define CACHE_BITS 15

struct cached_address {
	uint64_t address;
	uint64_t space; /* Its version, and whether it is the kernel's. Never 0. */
	const struct profile_frame *frame;
	const struct profile_mapping *mapping;
};

struct frame_namer {
	struct profile_tables *tables;
	struct map mappings; /* From struct mapping's id to its profile_mapping. */
	VEC(const struct profile_function *) functions; /* By symbol id. */
	struct cached_address cache[1 << CACHE_BITS];
};

struct frame_namer *frame_namer_new(struct profile_tables *tables)
{
	struct frame_namer *namer = NEW(struct frame_namer);

	namer->tables = tables;
	return namer;
}

void frame_namer_free(struct frame_namer *namer)
{
	if (!namer)
		return;
	map_deinit(&namer->mappings);
	vec_deinit(&namer->functions);
	free(namer);
}

static const struct profile_mapping *name_mapping(struct frame_namer *namer,
						  const struct mapping *mapping)
{
	const struct profile_mapping *named = map_get(&namer->mappings, mapping->id);

	if (named)
		return named;

	const struct code *code = mapping_code(mapping);
	const char *jit_cache = java_jit_cache_name(code->path);
	const struct profile_file *file = jit_cache ?
						  tables_file(namer->tables, jit_cache, NULL) :
						  tables_file(namer->tables, code->path, code->dso);

	named = tables_mapping(namer->tables, file, mapping->start, mapping->end,
			       mapping->file_offset);
	map_put(&namer->mappings, mapping->id, (void *)named);
	return named;
}

static enum frame_kind kind_of(const struct code *code, bool in_kernel)
{
	if (in_kernel)
		return FRAME_KERNEL;
	if (dso_kind(code->dso) == DSO_DEX)
		return FRAME_INTERPRETED;
	if (code->absolute || dso_kind(code->dso) == DSO_SYMBOL_MAP || java_is_jit_path(code->path))
		return FRAME_JIT;
	return FRAME_USER;
}

static const struct profile_function *name_symbol(struct frame_namer *namer,
						  const struct profile_file *file,
						  enum frame_kind kind, const struct symbol *symbol)
{
	if (symbol->id >= namer->functions.count)
		vec_resize(&namer->functions, (size_t)symbol->id + 1);

	const struct profile_function **known = &namer->functions.items[symbol->id];

	if (!*known || (*known)->file != file)
		*known = tables_symbol_function(namer->tables, file, kind, symbol);
	return *known;
}

static void look_up(struct frame_namer *namer, const struct address_space *space,
		    const struct chain_link *link, struct cached_address *found)
{
	const struct mapping *mapping = address_space_find(space, link->address);
	enum frame_kind kind = link->in_kernel ? FRAME_KERNEL : FRAME_USER;
	struct profile_tables *tables = namer->tables;
	struct profile_frame frame = { .vaddr = link->address };

	if (mapping) {
		const struct code *code = mapping_code(mapping);

		found->mapping = name_mapping(namer, mapping);
		kind = kind_of(code, link->in_kernel);
		frame.vaddr = mapping_vaddr(mapping, link->address);
		frame.symbol = dso_find_symbol(code->dso, frame.vaddr);
	} else {
		found->mapping =
			tables_mapping(tables, tables_unknown_file(tables), 0, UINT64_MAX, 0);
	}

	const struct profile_file *file = found->mapping->file;

	frame.function = frame.symbol ? name_symbol(namer, file, kind, frame.symbol) :
					tables_unnamed_function(tables, file, kind, frame.vaddr);
	found->frame = tables_frame(tables, &frame, 0);
}

void frame_namer_name(struct frame_namer *namer, const struct address_space *user,
		      const struct address_space *kernel, const struct chain_link *links,
		      size_t count, struct stack_entry *entries)
{
	const uint64_t keys[2] = { user->version << 2 | 1, kernel->version << 2 | 2 };

	for (size_t i = 0; i < count; i++) {
		const struct chain_link *link = &links[i];
		uint64_t key = keys[link->in_kernel];
		uint64_t hash = (link->address + (key << 20)) * UINT64_C(0x9e3779b97f4a7c15);
		struct cached_address *cached = &namer->cache[hash >> (64 - CACHE_BITS)];

		if (UNLIKELY(cached->address != link->address || cached->space != key)) {
			look_up(namer, link->in_kernel ? kernel : user, link, cached);
			cached->address = link->address;
			cached->space = key;
		}
		entries[i] = (struct stack_entry){ .frame = cached->frame,
						   .mapping = cached->mapping,
						   .ip = link->address,
						   .kind = cached->frame->function->kind,
						   .return_offset = link->return_offset };
	}
}
