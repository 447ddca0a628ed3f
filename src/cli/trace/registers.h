/* The registers of a stopped thread. Only this module knows x86-64 from AArch64. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>
#include <sys/user.h>

enum { DWARF_REGISTERS = 32, MAX_CALL_ARGUMENTS = 6 };

/* On AArch64, a thread that will restart a system call already has its pc at that call. */
struct registers {
	struct user_regs_struct general;
	/* These are copies, for reading. The last two are those of a system call. */
	uint64_t pc, stack_pointer, thread_pointer, result, arguments[MAX_CALL_ARGUMENTS];
};

struct vector_registers {
	unsigned set; /* the kernel's number for this layout */
	size_t bytes;
	_Alignas(16) unsigned char data[16 << 10];
};

/* The instructions of rt_sigreturn, as libc or the vDSO has them. */
extern const char sigreturn_code[];
extern const size_t sigreturn_code_bytes;

bool registers_get(pid_t tid, struct registers *registers);
bool registers_set(pid_t tid, const struct registers *registers);
bool registers_get_vectors(pid_t tid, struct vector_registers *vectors);
bool registers_set_vectors(pid_t tid, const struct vector_registers *vectors);
void registers_move_pc(struct registers *registers, uint64_t pc);

/* Returns how many of them the processor has. */
size_t registers_by_dwarf_number(const struct registers *registers, uint64_t to[DWARF_REGISTERS]);

/* The system call that the thread will take up again, or -1. */
long registers_waiting_call(pid_t tid, const struct registers *registers);

/* The system call that has just given its result, or -1. It mends the first of the arguments. */
long registers_returning_call(pid_t tid, struct registers *registers);

/* The kernel restarts most calls after a stop. This is for one that has failed with EINTR. */
void registers_restart_call(pid_t tid, struct registers *registers);

/*
 * Sends a thread that is returning from `call` to FINISH_CALL's code. On AArch64 that takes x16 and
 * x17, so it is done only if the caller is known not to keep a value in them.
 */
void registers_divert(pid_t tid, struct registers registers, long call, long awaited, uint64_t code,
		      bool is_caller_known);

/* A return that no call went before would kill such a thread. */
bool registers_has_shadow_stack(pid_t tid);

struct remote_call {
	uint64_t function, arguments[MAX_CALL_ARGUMENTS];
	uint64_t sigreturn; /* the address of sigreturn_code, to which the function returns */
	uint64_t stack_top; /* or 0 for the thread's own stack */
	/*
	 * Unless it is 0, the function sends itself this signal at its end, and is not stopped at
	 * each system call before that. The thread must ignore the signal, in case the tracer is
	 * gone.
	 */
	int end_signal;
};

/* The bytes to write at `address`, and the registers with which the call then starts. */
struct call_frame {
	uint64_t address;
	size_t bytes;
	struct registers start;
	_Alignas(64) unsigned char data[20 << 10];
};

/* Builds a signal frame from which rt_sigreturn restores these registers and this mask. */
void registers_build_frame(pid_t tid, const struct registers *saved,
			   const struct vector_registers *vectors, uint64_t signal_mask,
			   const struct remote_call *call, struct call_frame *frame);

/* At the entry of rt_sigreturn: makes the thread call getpid first, and then come back here. */
bool registers_put_off_sigreturn(pid_t tid, struct registers *registers);
