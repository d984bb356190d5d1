#include "common/unwind/machine.h"

const struct machine *machine_for(enum arch arch)
{
	static const struct machine *const machines[ARCH_COUNT] = {
		[ARCH_X86_64] = &machine_x86_64,
		[ARCH_X86] = &machine_x86,
		[ARCH_ARM64] = &machine_arm64,
		[ARCH_ARM] = &machine_arm,
	};

	return (unsigned)arch < ARCH_COUNT ? machines[arch] : NULL;
}

void machine_signal_rule(const struct machine *machine, const struct signal_context *context,
			 struct rule *rule)
{
	rule_begin(rule, machine->sp, context->offset, machine->pc);
	rule->flags = RULE_INTERRUPTS | RULE_PLANTED;
	for (int32_t i = 0; i < context->count; i++)
		if (context->registers[i] != NO_REGISTER)
			rule_save(rule, context->registers[i], i * machine->word_size);
}

uint64_t unwind_register_mask(enum arch kernel)
{
	const struct machine *machine = machine_for(kernel);
	uint64_t mask = 0;

	for (unsigned i = 0; machine && i < machine->sampled_count; i++)
		if (machine->sampled[i] != NO_REGISTER)
			mask |= register_bit(i);
	return mask;
}

static unsigned dwarf_number(const struct machine *machine, enum arch kernel, unsigned sampled)
{
	/* An arm64 kernel keeps r0 to r14 in x0 to x14, and the program counter in its own. */
	if (kernel == ARCH_ARM64 && machine == &machine_arm && sampled == machine_arm64.pc)
		return machine->pc;
	return sampled < machine->sampled_count ? machine->sampled[sampled] : NO_REGISTER;
}

bool unwind_registers_from_sample(struct unwind_registers *registers, enum arch kernel,
				  enum register_abi abi, uint64_t mask, struct cursor values)
{
	const struct machine *machine =
		machine_for(abi == REGISTER_ABI_32 ? arch_32_bit(kernel) : kernel);
	uint64_t known = 0, value, word_mask;

	if (!machine || abi == REGISTER_ABI_NONE)
		return false;
	word_mask = machine_word_mask(machine);
	for (; mask && cursor_u64(&values, &value); mask &= mask - 1) {
		unsigned number = dwarf_number(machine, kernel, (unsigned)__builtin_ctzll(mask));

		if (number != NO_REGISTER) {
			registers->values[number] = value & word_mask;
			known |= register_bit(number);
		}
	}
	if (!(known & register_bit(machine->pc)) || !(known & register_bit(machine->sp)))
		return false;
	registers->arch = machine->arch;
	registers->known = known;
	registers->pc = registers->values[machine->pc];
	return true;
}

void unwind_registers_from_pc_sp(struct unwind_registers *registers, enum arch arch, uint64_t pc,
				 uint64_t sp)
{
	const struct machine *machine = machine_for(arch);

	*registers = (struct unwind_registers){ .arch = arch, .pc = pc };
	if (!machine)
		return;
	registers->values[machine->pc] = pc;
	registers->values[machine->sp] = sp;
	registers->known = register_bit(machine->pc) | register_bit(machine->sp);
}

uint64_t unwind_registers_sp(const struct unwind_registers *registers)
{
	const struct machine *machine = machine_for(registers->arch);

	return machine ? registers->values[machine->sp] & machine->data_mask : 0;
}
