/* Stands in for vmlinux when linked, and for a module when not. It is never run. */
volatile int state;

__attribute__((section(".init.text"))) void at_start(void)
{
	state = state * 3 + 1;
}

void first_function(void)
{
	state = state * 5 + 2;
}

void second_function(void)
{
	state = state * 7 + 3; /* in second_function */
}
