#include "common/unwind/guess.h"

/* A frame pointer further than this from sp is taken for some other value. */
#define FRAME_SIZE_MAX MIB

/* Whether the function that `frame` has just returned to has tables that lead on to more code. */
static bool tables_lead_on(struct frame frame, struct rule_search *search)
{
	const struct mapping *mapping;
	struct short_rule rule;

	/* A rule that counts from fp would lead on from a stale return address as well. */
	return rule_search_short(search, rule_key(frame.pc, false), &mapping, &rule) &&
	       rule.kind == SHORT_FROM_SP && frame_step_short(&frame, &rule) &&
	       frame_is_code(&frame, frame.pc);
}

/* A leaf may have no frame, or be between pushing the frame pointer and setting it. */
static bool step_without_record(struct frame *frame, struct rule_search *search)
{
	const struct machine *machine = frame->machine;
	int32_t word = machine->word_size;
	struct short_rule rule = { .kind = SHORT_LEAF };
	struct frame caller = *frame;
	uint64_t top, fp;
	bool pushed = false;

	if (machine->link == machine->pc) {
		pushed = frame_read(frame, frame->sp, (size_t)word, &top) &&
			 frame_register(frame, machine->fp, &fp) && top == fp && fp > frame->sp;
		rule = (struct short_rule){ .kind = SHORT_FROM_SP,
					    .cfa_offset = (1 + pushed) * word,
					    .return_offset = pushed * word };
	}
	if (!frame_step_short(&caller, &rule) || !frame_is_code(&caller, caller.pc) ||
	    !(pushed || tables_lead_on(caller, search)))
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

	if (!machine->has_frame_records)
		return frame_fail(frame, STACK_NO_UNWIND_INFO);
	if (!frame_register(frame, machine->fp, &fp))
		return frame->failure == STACK_NO_REGISTER ?
			       frame_fail(frame, STACK_NO_UNWIND_INFO) :
			       false;
	if (fp % (uint64_t)word || (fp & machine->data_mask) - frame->sp > FRAME_SIZE_MAX)
		return frame_fail(frame, STACK_NO_UNWIND_INFO);
	if (!frame_read(frame, fp + (uint64_t)word, (size_t)word, &pc))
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
