#include "client/profile/proto_codes.h"

#include "client/profile/java.h"

#define ERROR_UNKNOWN 1

enum { NATIVE_METHOD, INTERPRETED_METHOD, JIT_METHOD, ART_METHOD };

const char *const proto_meta_keys[PROTO_META_COUNT] = { "app_package_name", "app_type",
							"android_sdk_version",
							"android_build_type" };

static const struct {
	const char *name;
	enum stack_end end;
} errors[] = {
	{ "ERROR_NONE", STACK_NOT_UNWOUND },
	{ "ERROR_UNKNOWN", STACK_BAD_UNWIND_INFO },
	{ "ERROR_NOT_ENOUGH_STACK", STACK_OUT_OF_STACK },
	{ "ERROR_MEMORY_INVALID", STACK_NO_STACK },
	{ "ERROR_UNWIND_INFO", STACK_NO_UNWIND_INFO },
	{ "ERROR_INVALID_MAP", STACK_NO_MAPPING },
	{ "ERROR_MAX_FRAME_EXCEEDED", STACK_TOO_DEEP },
	{ "ERROR_REPEATED_FRAME", STACK_BAD_FRAME },
	{ "ERROR_INVALID_ELF", STACK_NO_FILE },
};

char **proto_meta_field(ReportSample__MetaInfo *meta, size_t index)
{
	char **const fields[PROTO_META_COUNT] = { &meta->app_package_name, &meta->app_type,
						  &meta->android_sdk_version,
						  &meta->android_build_type };

	return fields[index];
}

/* The format's JIT type is Java's: the code of other runtimes counts as native. */
uint32_t proto_execution_type(const struct stack_entry *entry)
{
	if (entry->kind == FRAME_JIT)
		return java_is_managed(entry->frame->function) ? JIT_METHOD : NATIVE_METHOD;
	if (entry->kind == FRAME_INTERPRETED)
		return INTERPRETED_METHOD;
	return entry->kind == FRAME_ART ? ART_METHOD : NATIVE_METHOD;
}

enum frame_kind proto_frame_kind(uint32_t execution_type, enum frame_kind otherwise)
{
	if (execution_type == JIT_METHOD)
		return FRAME_JIT;
	if (execution_type == INTERPRETED_METHOD)
		return FRAME_INTERPRETED;
	return execution_type == ART_METHOD ? FRAME_ART : otherwise;
}

const char *proto_execution_type_name(uint32_t execution_type)
{
	static const char *const names[PROTO_EXECUTION_TYPE_COUNT] = {
		"native_method", "interpreted_jvm_method", "jit_jvm_method", "art_method"
	};

	return execution_type < ARRAY_SIZE(names) ? names[execution_type] : "unknown";
}

uint32_t proto_error_code(enum stack_end end)
{
	for (uint32_t code = 0; code < ARRAY_SIZE(errors); code++)
		if (errors[code].end == end)
			return code;
	return ERROR_UNKNOWN;
}

enum stack_end proto_stack_end(uint32_t error_code)
{
	return errors[error_code < ARRAY_SIZE(errors) ? error_code : ERROR_UNKNOWN].end;
}

const char *proto_error_code_name(uint32_t error_code)
{
	return errors[error_code < ARRAY_SIZE(errors) ? error_code : ERROR_UNKNOWN].name;
}
