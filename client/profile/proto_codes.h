/* The numbers and names of report_sample.proto, for its reader and its writers. */
#pragma once

#include "client/profile/sample.h"
#include "proto/report_sample.pb-c.h"

/* The texts that MetaInfo takes from perf.data's meta_info. */
#define PROTO_META_COUNT 4

extern const char *const proto_meta_keys[PROTO_META_COUNT];
char **proto_meta_field(ReportSample__MetaInfo *meta, size_t index);

#define PROTO_EXECUTION_TYPE_COUNT 4

uint32_t proto_execution_type(const struct stack_entry *entry);
/* `otherwise` stands for native code. */
enum frame_kind proto_frame_kind(uint32_t execution_type, enum frame_kind otherwise);
const char *proto_execution_type_name(uint32_t execution_type);

uint32_t proto_error_code(enum stack_end end);
enum stack_end proto_stack_end(uint32_t error_code);
const char *proto_error_code_name(uint32_t error_code);
