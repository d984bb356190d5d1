#include "common/unwind/guess.h"

/* A frame pointer further than this from sp is taken for some other value. */
#define FRAME_SIZE_MAX MIB
#define CONFIRMING_STEPS_MAX 64

static bool find_record(struct frame *frame, uint64_t *record)
{
	const struct machine *machine = frame->machine;

	if (!machine->has_frame_records)
		return frame_fail(frame, STACK_NO_UNWIND_INFO);
	if (!frame_register(frame, machine->fp, record))
		return frame->failure == STACK_NO_REGISTER &&
		       frame_fail(frame, STACK_NO_UNWIND_INFO);
	*record &= machine->data_mask;
	return (*record % machine->word_size == 0 && *record - frame->sp <= FRAME_SIZE_MAX) ||
	       frame_fail(frame, STACK_NO_UNWIND_INFO);
}

/*
 * Whether tables lead on from `frame`, and past the address `record`. What looks like the leaf's
 * return address may be left over from its earlier calls, but those lead back into unknown code.
 */
static bool tables_lead_past(struct frame frame, uint64_t record, struct rule_search *search)
{
	const struct mapping *mapping;
	struct short_rule rule;

	for (unsigned steps = 0; steps < CONFIRMING_STEPS_MAX; steps++) {
		if (!rule_search_short(search, rule_key(frame.pc, false), &mapping, &rule))
			return false;
		/* A first rule that counts from fp would lead on from any address. */
		if (steps > 0 && (frame.sp > record || rule.kind == SHORT_FROM_FP))
			return true;
		if (rule.kind != SHORT_FROM_SP || !frame_step_short(&frame, &rule))
			return false;
	}
	return true;
}

/* A leaf may have made no frame. */
static bool step_without_record(struct frame *frame, struct rule_search *search)
{
	const struct machine *machine = frame->machine;
	struct short_rule rule = { .kind = SHORT_LEAF };
	struct frame caller = *frame;
	uint64_t record;

	if (machine->link == machine->pc)
		rule = (struct short_rule){ .kind = SHORT_FROM_SP,
					    .cfa_offset = machine->word_size };
	if (!find_record(frame, &record))
		record = 0;
	if (!frame_step_short(&caller, &rule) || !tables_lead_past(caller, record, search))
		return false;
	*frame = caller;
	return true;
}

static bool step_by_record(struct frame *frame)
{
	const struct machine *machine = frame->machine;
	int32_t word = machine->word_size;
	struct short_rule rule = { 2 * word, word, (int16_t)-word, SHORT_FROM_FP };
	uint64_t fp, pc;

	if (!find_record(frame, &fp) || !frame_read(frame, fp + (uint64_t)word, (size_t)word, &pc))
		return false;
	if (!frame_is_code(frame, pc) || !frame_step_short(frame, &rule))
		return frame_fail(frame, STACK_NO_UNWIND_INFO);
	if (!machine->record_ends_frame)
		frame->known &= ~register_bit(machine->sp);
	return true;
}

bool frame_guess_step(struct frame *frame, struct rule_search *search)
{
	if (frame->exact && step_without_record(frame, search))
		return true;
	return search->pending ? frame_fail(frame, STACK_NO_FILE) : step_by_record(frame);
}
