#include <errno.h>
#include <lzma.h>
#include <stdio.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

#include "common/base/io.h"
#include "common/elf/debug_info.h"
#include "common/elf/tables.h"
#include "common/elf/zip.h"
#include "tests/unit/made_elf.h"
#include "tests/unit/unit.h"

static const char payload[] = "the same words, the same words, the same words";

static void add_built(struct made_elf *made, const char *name, uint32_t type, struct bytes *content)
{
	made_section(made, name, type, content->data, content->size);
	bytes_deinit(content);
}

static struct elf_section *last_section(struct made_elf *made)
{
	return &made->sections.items[made->sections.count - 1];
}

static void add_symbols(struct made_elf *made, uint64_t *strings, uint64_t *symbols)
{
	struct bytes table = { 0 };

	*strings = made_section(made, ".dynstr", SECTION_STRTAB, "\0work", 6)->address;
	bytes_zeros(&table, made->header.is_64 ? 24 : 16);
	made_int(made, &table, 4, 1);
	for (int part = 0; part < 2; part++) {
		if (part == made->header.is_64) {
			made_int(made, &table, 0, 0x1234);
			made_int(made, &table, 0, 56);
		} else {
			bytes_u16(&table, ELF_BINDING_WEAK << 4 | ELF_SYMBOL_FUNCTION);
			made_int(made, &table, 2, 7);
		}
	}
	*symbols = made_next_address(made);
	add_built(made, ".dynsym", SECTION_DYNSYM, &table);
	last_section(made)->link = (uint32_t)made->sections.count - 2;
}

static void add_dynamic_tables(struct made_elf *made)
{
	uint64_t strings, symbols, hash, relocations, word = made->header.is_64 ? 8 : 4;
	const uint32_t gnu_hash[] = { 1, 1, 0, 0, 1, 0xabc1 };
	struct bytes table = { 0 };

	add_symbols(made, &strings, &symbols);
	for (size_t i = 0; i < ARRAY_SIZE(gnu_hash); i++)
		made_int(made, &table, 4, gnu_hash[i]);
	hash = made_next_address(made);
	add_built(made, ".gnu.hash", SECTION_PROGBITS, &table);
	made_int(made, &table, 0, 0x4018);
	made_int(made, &table, 0, UINT64_C(1) << (made->header.is_64 ? 32 : 8) | 7);
	made_int(made, &table, 0, (uint64_t)-2);
	relocations = made_next_address(made);
	add_built(made, ".rela.plt", SECTION_RELA, &table);

	const uint64_t entries[][2] = {
		{ DYNAMIC_STRINGS, strings },
		{ DYNAMIC_STRINGS_SIZE, 6 },
		{ DYNAMIC_SYMBOLS, symbols },
		{ DYNAMIC_GNU_HASH, hash },
		{ DYNAMIC_PLT_RELOCATIONS, relocations },
		{ DYNAMIC_PLT_RELOCATIONS_SIZE, 3 * word },
		{ DYNAMIC_PLT_RELOCATIONS_KIND, DYNAMIC_RELA },
		{ DYNAMIC_END, 0 },
	};

	for (size_t i = 0; i < 2 * ARRAY_SIZE(entries); i++)
		made_int(made, &table, 0, entries[i / 2][i % 2]);
	add_built(made, ".dynamic", SECTION_PROGBITS, &table);
	made_segment(made, SEGMENT_DYNAMIC);
}

static void add_compressed(struct made_elf *made, const char *name, uint32_t method)
{
	struct bytes content = { 0 };
	uint8_t packed[256];
	uLongf size = sizeof packed;

	if (method == 2)
		size = ZSTD_compress(packed, size, payload, sizeof payload, 1);
	else
		compress(packed, &size, (const Bytef *)payload, sizeof payload);
	if (method) {
		made_int(made, &content, 4, method);
		bytes_zeros(&content, made->header.is_64 ? 4 : 0);
		made_int(made, &content, 0, sizeof payload);
		made_int(made, &content, 0, 1);
	} else {
		bytes_text(&content, "ZLIB");
		bytes_u64(&content, __builtin_bswap64(sizeof payload));
	}
	bytes_add(&content, packed, size);
	add_built(made, name, SECTION_PROGBITS, &content);
	last_section(made)->flags = method ? SECTION_COMPRESSED : 0;
}

static void add_debug_sections(struct made_elf *made)
{
	AUTO(made_elf_deinit) struct made_elf inner = { made->header };
	struct bytes content = { 0 };
	uint8_t packed[1024];
	size_t size = 0;

	add_compressed(made, ".zdebug_old", 0);
	add_compressed(made, ".debug_zlib", 1);
	add_compressed(made, ".debug_zstd", 2);
	bytes_add(&content, "app.debug\0\0", 12);
	made_int(made, &content, 4, 0xc0ffee);
	add_built(made, ".gnu_debuglink", SECTION_PROGBITS, &content);
	made_section(&inner, ".inner", SECTION_PROGBITS, payload, sizeof payload);
	made_finish(&inner);
	assert_int_equal(lzma_easy_buffer_encode(0, LZMA_CHECK_CRC64, NULL, inner.file.data,
						 inner.file.size, packed, &size, sizeof packed),
			 LZMA_OK);
	made_section(made, ".gnu_debugdata", SECTION_PROGBITS, packed, size);
}

/* The bits of `form` choose the class, the byte order and whether there are section headers. */
static struct elf_source make_file(struct made_elf *made, unsigned form)
{
	struct bytes note = { 0 };

	*made = (struct made_elf){ { form & 1, form & 2, ELF_SHARED, MADE_ARM64 }, form & 4 };
	made_int(made, &note, 4, 4);
	made_int(made, &note, 4, 3);
	made_int(made, &note, 4, 3);
	bytes_add(&note, "GNU\0\xab\xcd\xef", 7);
	add_built(made, ".note.gnu.build-id", SECTION_NOTE, &note);
	made_segment(made, SEGMENT_NOTE);
	add_dynamic_tables(made);
	add_debug_sections(made);
	return made_finish(made);
}

static void tables_are_found_in_every_form_of_file(void **state)
{
	for (unsigned form = 0; form < 8; form++) {
		AUTO(made_elf_deinit) struct made_elf made;
		struct elf_source source = make_file(&made, form);
		AUTO_ELF_FILE struct elf_file *elf = elf_file_open(&source, NULL);
		AUTO(elf_symbols_deinit) struct elf_symbols symbols = { 0 };
		elf_relocations relocations = { 0 };
		char text[BUILD_ID_TEXT_SIZE];
		struct elf_symbol symbol;
		uint64_t value;
		size_t count;

		assert_non_null(elf);
		assert_int_equal(elf_file_arch(elf), ARCH_ARM64);
		assert_string_equal(build_id_format(elf_file_build_id(elf), text), "abcdef");
		assert_int_equal(elf_file_loads(elf, &count)->address, MADE_BASE);
		assert_true(elf_symbols_read(&symbols, elf, &source, SECTION_DYNSYM, NULL));
		assert_int_equal(symbols.count, 2);
		assert_true(elf_symbols_get(&symbols, 1, &symbol));
		assert_string_equal(symbol.name, "work");
		assert_true(symbol.value == 0x1234 && symbol.size == 56 && symbol.section == 7);
		assert_true(symbol.type == ELF_SYMBOL_FUNCTION &&
			    symbol.binding == ELF_BINDING_WEAK);
		assert_true(elf_symbol_find(elf, &source, "work", &value) && value == 0x1234);
		assert_false(elf_symbol_find(elf, &source, "ork", &value));
		assert_true(elf_relocations_read_plt(&relocations, elf, &source, NULL));
		assert_int_equal(relocations.count, 1);
		assert_true(relocations.items->address == 0x4018 && relocations.items->type == 7);
		assert_true(relocations.items->symbol == 1 && relocations.items->addend == -2);
		vec_deinit(&relocations);
	}
}

static void assert_payload(const struct elf_file *elf, const struct elf_source *source,
			   const char *name)
{
	const struct elf_section *section = elf_file_section_named(elf, name);
	AUTO(bytes_deinit) struct bytes content = { 0 };
	struct error err;

	assert_non_null(section);
	assert_true(elf_file_read_section(elf, source, section, KIB, &content, &err));
	assert_int_equal(content.size, sizeof payload);
	assert_string_equal(content.data, payload);
	assert_false(
		elf_file_read_section(elf, source, section, sizeof payload - 1, &content, &err));
	assert_int_equal(err.code, EFBIG);
}

static void compressed_sections_are_unpacked_within_a_limit(void **state)
{
	for (unsigned form = 0; form < 4; form++) {
		AUTO(made_elf_deinit) struct made_elf made;
		struct elf_source source = make_file(&made, form);
		AUTO_ELF_FILE struct elf_file *elf = elf_file_open(&source, NULL);
		AUTO(elf_debugdata_deinit) struct elf_debugdata inner = { 0 };
		struct elf_debuglink link;

		assert_payload(elf, &source, ".debug_old");
		assert_payload(elf, &source, ".debug_zlib");
		assert_payload(elf, &source, ".debug_zstd");
		assert_true(elf_debugdata_open(&inner, elf, &source, NULL));
		assert_payload(inner.elf, &inner.source, ".inner");
		assert_true(elf_debuglink_read(elf, &source, &link));
		assert_string_equal(link.name, "app.debug");
		assert_int_equal(link.crc, 0xc0ffee);
	}
}

static unsigned opened, refused;

static void read_everything(const struct bytes *file)
{
	struct elf_source source = elf_source_from_memory(file->data, file->size);
	struct error err = { 0 };
	AUTO_ELF_FILE struct elf_file *elf = elf_file_open(&source, &err);
	AUTO(elf_debugdata_deinit) struct elf_debugdata inner = { 0 };
	AUTO(elf_symbols_deinit) struct elf_symbols symbols = { 0 };
	AUTO(bytes_deinit) struct bytes content = { 0 };
	const struct elf_section *sections;
	elf_relocations relocations = { 0 };
	struct elf_debuglink link;
	struct elf_symbol symbol;
	size_t count;

	*(elf ? &opened : &refused) += 1;
	assert_true(elf || *err.text);
	if (!elf)
		return;
	sections = elf_file_sections(elf, &count);
	for (size_t i = 0; i < count; i++)
		elf_file_read_section(elf, &source, &sections[i], MIB, &content, NULL);
	elf_symbols_read(&symbols, elf, &source, SECTION_DYNSYM, NULL);
	for (size_t i = 0; elf_symbols_get(&symbols, i, &symbol); i++)
		assert_true(strlen(symbol.name) <= file->size);
	elf_relocations_read_plt(&relocations, elf, &source, NULL);
	vec_deinit(&relocations);
	elf_debuglink_read(elf, &source, &link);
	elf_debugdata_open(&inner, elf, &source, NULL);
}

static void damaged_files_are_read_or_refused(void **state)
{
	for (unsigned form = 1; form < 8; form += 5) {
		AUTO(made_elf_deinit) struct made_elf made;

		make_file(&made, form);
		for_each_damage(&made.file, read_everything);
	}
	assert_true(opened > 1000 && refused > 100);
}

static int file_with(const struct bytes *content)
{
	FILE *file = tmpfile();
	int fd = dup(fileno(file));

	fclose(file);
	assert_true(write_full(fd, content->data, content->size));
	return fd;
}

static void file_that_shrinks_gives_an_error(void **state)
{
	AUTO(made_elf_deinit) struct made_elf made;
	struct elf_source source = make_file(&made, 1);
	AUTO_CLOSE int fd = file_with(&made.file);
	AUTO_ELF_FILE struct elf_file *elf = NULL;
	struct elf_symbols symbols;
	struct error err;

	assert_true(elf_source_from_fd(&source, fd, NULL));
	elf = elf_file_open(&source, NULL);
	assert_int_equal(ftruncate(fd, 64), 0);
	assert_false(elf_symbols_read(&symbols, elf, &source, SECTION_DYNSYM, &err));
	assert_contains(err.text, "shrank");
}

static void build_ids_match_as_perf_data_stores_them(void **state)
{
	struct build_id brief, padded, other, none = { 0 };

	assert_true(build_id_parse("0x0102030405060708", &brief));
	assert_true(build_id_parse("0102030405060708000000000000000000000000", &padded));
	assert_true(build_id_parse("01020304050607080000", &other));
	assert_true(build_id_matches(&brief, &padded));
	assert_false(build_id_equal(&brief, &padded));
	assert_false(build_id_matches(&brief, &other));
	assert_false(build_id_matches(&none, &none));
	assert_false(build_id_parse("abc", &other) || build_id_parse("zz", &other));
}

/* Three bytes of padding in the local header stand for an APK's alignment. */
static void add_zip_entry(struct bytes *zip, struct bytes *directory, const char *name,
			  uint16_t method, bool zip64, const struct bytes *content)
{
	size_t offset = zip->size;

	bytes_text(zip, "PK\3\4");
	bytes_zeros(zip, 22);
	bytes_u16(zip, (uint16_t)strlen(name));
	bytes_u16(zip, 3);
	bytes_text(zip, name);
	bytes_zeros(zip, 3);
	bytes_add(zip, content->data, content->size);

	bytes_text(directory, "PK\1\2");
	bytes_zeros(directory, 6);
	bytes_u16(directory, method);
	bytes_zeros(directory, 8);
	bytes_u32(directory, (uint32_t)content->size);
	bytes_u32(directory, zip64 ? UINT32_MAX : (uint32_t)content->size);
	bytes_u16(directory, (uint16_t)strlen(name));
	bytes_u16(directory, zip64 ? 20 : 0);
	bytes_zeros(directory, 10);
	bytes_u32(directory, zip64 ? UINT32_MAX : (uint32_t)offset);
	bytes_text(directory, name);
	if (zip64) {
		bytes_u32(directory, 16 << 16 | 1);
		bytes_u64(directory, content->size);
		bytes_u64(directory, offset);
	}
}

static void make_zip(struct bytes *zip, bool zip64, const struct bytes *content)
{
	AUTO(bytes_deinit) struct bytes directory = { 0 };
	size_t start, end;

	add_zip_entry(zip, &directory, "packed", 8, zip64, content);
	add_zip_entry(zip, &directory, "lib/a.so", 0, zip64, content);
	add_zip_entry(zip, &directory, "lib/b.so", 0, zip64, content);
	start = zip->size;
	bytes_add(zip, directory.data, directory.size);
	end = zip->size;
	if (zip64) {
		bytes_text(zip, "PK\6\6");
		bytes_zeros(zip, 36);
		bytes_u64(zip, directory.size);
		bytes_u64(zip, start);
		bytes_add(zip, "PK\6\7\0\0\0", 8);
		bytes_u64(zip, end);
		bytes_u32(zip, 1);
	}
	bytes_text(zip, "PK\5\6");
	bytes_zeros(zip, 8);
	bytes_u32(zip, (uint32_t)directory.size);
	bytes_u32(zip, zip64 ? UINT32_MAX : (uint32_t)start);
	bytes_u16(zip, 7);
	bytes_text(zip, "comment");
}

static void stored_zip_entries_open_as_elf(void **state)
{
	AUTO(made_elf_deinit) struct made_elf made;

	make_file(&made, 1);
	for (int zip64 = 0; zip64 < 2; zip64++) {
		AUTO(bytes_deinit) struct bytes zip = { 0 };
		AUTO_ELF_FILE struct elf_file *elf = NULL;
		AUTO_CLOSE int fd = -1;
		struct zip_entry named, at;
		struct error err;

		make_zip(&zip, zip64, &made.file);
		fd = file_with(&zip);
		assert_true(zip_find_named(fd, "lib/a.so", &named, NULL));
		assert_true(zip_find_at(fd, named.offset + named.size - 1, &at, NULL));
		assert_string_equal(at.name, "lib/a.so");
		free(named.name);
		free(at.name);
		elf = elf_file_open(&(struct elf_source){ fd, NULL, at.offset, at.size }, NULL);
		assert_non_null(elf);
		assert_payload(elf, &(struct elf_source){ fd, NULL, at.offset, at.size },
			       ".debug_zlib");
		assert_false(zip_find_at(fd, named.offset + named.size, &at, &err));
		assert_int_equal(err.code, ENOENT);
		assert_false(zip_find_named(fd, "packed", &at, &err));
		assert_contains(err.text, "compressed");
	}
}

static void find_in_zip(const struct bytes *zip)
{
	AUTO_CLOSE int fd = file_with(zip);
	struct zip_entry entry;

	if (!zip_find_at(fd, 87, &entry, NULL)) {
		refused++;
		return;
	}
	opened++;
	assert_true(entry.offset <= 87 && entry.offset + entry.size <= zip->size);
	free(entry.name);
}

static void damaged_zips_give_no_entry_outside_the_file(void **state)
{
	AUTO(bytes_deinit) struct bytes zip = { 0 };

	opened = refused = 0;
	make_zip(&zip, true, &(struct bytes){ (uint8_t[4]){ 0 }, 4 });
	for_each_damage(&zip, find_in_zip);
	assert_true(opened > 1000 && refused > 100);
}

UNIT_MAIN(cmocka_unit_test(tables_are_found_in_every_form_of_file),
	  cmocka_unit_test(compressed_sections_are_unpacked_within_a_limit),
	  cmocka_unit_test(damaged_files_are_read_or_refused),
	  cmocka_unit_test(file_that_shrinks_gives_an_error),
	  cmocka_unit_test(build_ids_match_as_perf_data_stores_them),
	  cmocka_unit_test(stored_zip_entries_open_as_elf),
	  cmocka_unit_test(damaged_zips_give_no_entry_outside_the_file))
