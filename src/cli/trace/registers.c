#include "cli/trace/registers.h"

#include <elf.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <ucontext.h>

#include "base/os.h"

/* rt_sigreturn ignores an alternate stack with invalid flags, so the thread keeps its own. */
enum { KEEPS_SIGNAL_STACK = SS_ONSTACK | SS_DISABLE };

/* Returns the number of bytes, or 0. */
static size_t transfer(int request, pid_t tid, uintptr_t set, const void *data, size_t bytes)
{
	struct iovec io = { (void *)data, bytes };

	return ptrace(request, tid, set, &io) ? 0 : io.iov_len;
}

static bool get_vector_set(pid_t tid, unsigned set, struct vector_registers *vectors)
{
	vectors->set = set;
	vectors->bytes = transfer(PTRACE_GETREGSET, tid, set, vectors->data, sizeof(vectors->data));
	return vectors->bytes;
}

bool registers_set(pid_t tid, const struct registers *registers)
{
	return transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, &registers->general,
			sizeof(registers->general));
}

bool registers_set_vectors(pid_t tid, const struct vector_registers *vectors)
{
	return transfer(PTRACE_SETREGSET, tid, vectors->set, vectors->data, vectors->bytes);
}

/* It fails for a 32-bit thread, whose registers are fewer. */
static bool get_general(pid_t tid, struct registers *registers)
{
	return transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, &registers->general,
			sizeof(registers->general)) == sizeof(registers->general);
}

#ifdef __x86_64__

#include <cpuid.h>

/* The kernel's own results, which stand for a restart: ERESTARTSYS to ERESTART_RESTARTBLOCK. */
enum { FIRST_RESTART = 512, RESTART_UNLESS_HANDLED = 514, LAST_RESTART = 516 };
enum { RED_ZONE_BYTES = 128, SYSCALL_BYTES = 2, DIRECTION_FLAG = 0x400, NT_SHADOW_STACK = 0x204 };

const char sigreturn_code[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";

bool registers_get(pid_t tid, struct registers *registers)
{
	if (!get_general(tid, registers))
		return false;
	registers->pc = registers->general.rip;
	registers->stack_pointer = registers->general.rsp;
	registers->thread_pointer = registers->general.fs_base;
	const struct user_regs_struct *r = &registers->general;

	registers->result = r->rax;
	memcpy(registers->arguments, (uint64_t[]){ r->rdi, r->rsi, r->rdx, r->r10, r->r8, r->r9 },
	       sizeof(registers->arguments));
	return true;
}

bool registers_get_vectors(pid_t tid, struct vector_registers *vectors)
{
	return get_vector_set(tid, NT_X86_XSTATE, vectors) ||
	       get_vector_set(tid, NT_PRFPREG, vectors);
}

void registers_move_pc(struct registers *registers, uint64_t pc)
{
	registers->pc = registers->general.rip = pc;
}

size_t registers_by_dwarf_number(const struct registers *registers, uint64_t to[DWARF_REGISTERS])
{
	const struct user_regs_struct *r = &registers->general;
	const uint64_t list[] = { r->rax, r->rdx, r->rcx, r->rbx, r->rsi, r->rdi,
				  r->rbp, r->rsp, r->r8,  r->r9,  r->r10, r->r11,
				  r->r12, r->r13, r->r14, r->r15, r->rip };

	memcpy(to, list, sizeof(list));
	return ARRAY_LENGTH(list);
}

long registers_waiting_call(pid_t tid, const struct registers *registers)
{
	(void)tid;
	return -registers->result >= FIRST_RESTART && -registers->result <= LAST_RESTART ?
		       (long)registers->general.orig_rax :
		       -1;
}

long registers_returning_call(pid_t tid, struct registers *registers)
{
	(void)tid;
	return (long)registers->general.orig_rax;
}

void registers_restart_call(pid_t tid, struct registers *registers)
{
	registers->result = registers->general.rax = -RESTART_UNLESS_HANDLED;
	registers_set(tid, registers);
}

void registers_divert(pid_t tid, struct registers registers, long call, long awaited, uint64_t code,
		      bool is_caller_known)
{
	(void)is_caller_known;
	registers.general.rcx = registers.pc;
	registers.general.r11 = call;
	registers.general.rax += awaited;
	/* Another stop may come before the thread runs, and must not divert it again. */
	registers.general.orig_rax = -1;
	registers_move_pc(&registers, code);
	registers_set(tid, &registers);
}

bool registers_has_shadow_stack(pid_t tid)
{
	uint64_t pointer;

	return transfer(PTRACE_GETREGSET, tid, NT_SHADOW_STACK, &pointer, sizeof(pointer));
}

/* Adds the marks by which rt_sigreturn knows an XSAVE area, for the parts that are in use. */
static void mark_xsave_area(unsigned char *area)
{
	enum { MARKS_AT = 464, IN_USE_AT = 512, LEAST_BYTES = 576, XSAVE_LEAF = 0xd };
	struct _fpx_sw_bytes marks = { .magic1 = FP_XSTATE_MAGIC1, .xstate_size = LEAST_BYTES };
	uint32_t end_mark = FP_XSTATE_MAGIC2;
	uint64_t in_use;

	memcpy(&in_use, area + IN_USE_AT, sizeof(in_use));
	for (unsigned part = 2, bytes, offset, unused; part < 64; part++)
		if (in_use >> part & 1 &&
		    __get_cpuid_count(XSAVE_LEAF, part, &bytes, &offset, &unused, &unused) &&
		    offset + bytes > marks.xstate_size)
			marks.xstate_size = offset + bytes;
	marks.xstate_bv = in_use | 3;
	marks.extended_size = marks.xstate_size + sizeof(end_mark);
	memcpy(area + MARKS_AT, &marks, sizeof(marks));
	memcpy(area + marks.xstate_size, &end_mark, sizeof(end_mark));
}

void registers_build_frame(pid_t tid, const struct registers *saved,
			   const struct vector_registers *vectors, uint64_t signal_mask,
			   const struct remote_call *call, struct call_frame *frame)
{
	enum { CONTEXT_AT = 16, VECTORS_AT = 1024 };
	struct user_regs_struct r = saved->general, *start = &frame->start.general;
	uint64_t top = call->stack_top ? call->stack_top : r.rsp - RED_ZONE_BYTES;

	frame->bytes = VECTORS_AT + vectors->bytes + sizeof(uint32_t);
	frame->address = (top - frame->bytes) & ~UINT64_C(63);
	if (registers_waiting_call(tid, saved) >= 0) {
		r.rax = r.orig_rax;
		r.rip -= SYSCALL_BYTES;
	}
	const uint64_t in_order[] = { r.r8,
				      r.r9,
				      r.r10,
				      r.r11,
				      r.r12,
				      r.r13,
				      r.r14,
				      r.r15,
				      r.rdi,
				      r.rsi,
				      r.rbp,
				      r.rbx,
				      r.rdx,
				      r.rax,
				      r.rcx,
				      r.rsp,
				      r.rip,
				      r.eflags,
				      r.cs | r.ss << 48 };
	ucontext_t context = { .uc_stack.ss_flags = KEEPS_SIGNAL_STACK,
			       .uc_mcontext.fpregs = (void *)(frame->address + VECTORS_AT) };

	memcpy(context.uc_mcontext.gregs, in_order, sizeof(in_order));
	memcpy(&context.uc_sigmask, &signal_mask, sizeof(signal_mask));
	memset(frame->data, 0, frame->bytes);
	memcpy(frame->data + CONTEXT_AT - 8, &call->sigreturn, sizeof(call->sigreturn));
	memcpy(frame->data + CONTEXT_AT, &context, sizeof(context));
	memcpy(frame->data + VECTORS_AT, vectors->data, vectors->bytes);
	if (vectors->set == NT_X86_XSTATE)
		mark_xsave_area(frame->data + VECTORS_AT);
	*start = r;
	start->rip = call->function;
	start->rsp = frame->address + CONTEXT_AT - 8;
	start->orig_rax = -1;
	start->eflags &= ~DIRECTION_FLAG;
	start->rdi = call->arguments[0];
	start->rsi = call->arguments[1];
	start->rdx = call->arguments[2];
	start->rcx = call->arguments[3];
	start->r8 = call->arguments[4];
	start->r9 = call->arguments[5];
}

static bool change_system_call(pid_t tid, struct registers *registers, int number)
{
	registers->general.orig_rax = number;
	return registers_set(tid, registers);
}

#else

enum { SVC = 0xd4000001, NUMBER_REGISTER = 8, LINK_REGISTER = 30, NT_SHADOW_STACK = 0x410 };

const char sigreturn_code[] = "\x68\x11\x80\xd2\x01\x00\x00\xd4";

bool registers_get(pid_t tid, struct registers *registers)
{
	if (!get_general(tid, registers))
		return false;
	registers->pc = registers->general.pc;
	registers->stack_pointer = registers->general.sp;
	registers->result = registers->general.regs[0];
	memcpy(registers->arguments, registers->general.regs, sizeof(registers->arguments));
	return transfer(PTRACE_GETREGSET, tid, NT_ARM_TLS, &registers->thread_pointer,
			sizeof(registers->thread_pointer));
}

bool registers_get_vectors(pid_t tid, struct vector_registers *vectors)
{
	return get_vector_set(tid, NT_ARM_SVE, vectors) || get_vector_set(tid, NT_PRFPREG, vectors);
}

void registers_move_pc(struct registers *registers, uint64_t pc)
{
	registers->pc = registers->general.pc = pc;
}

size_t registers_by_dwarf_number(const struct registers *registers, uint64_t to[DWARF_REGISTERS])
{
	memcpy(to, registers->general.regs, sizeof(registers->general.regs));
	to[DWARF_REGISTERS - 1] = registers->stack_pointer;
	return DWARF_REGISTERS;
}

static bool is_svc(pid_t tid, uint64_t address)
{
	return (uint32_t)ptrace(PTRACE_PEEKTEXT, tid, address, NULL) == SVC;
}

/* The kernel has forgotten the call by the time of the stop, so the code must tell. */
long registers_waiting_call(pid_t tid, const struct registers *registers)
{
	return is_svc(tid, registers->pc) ? (long)registers->general.regs[NUMBER_REGISTER] : -1;
}

/*
 * The result has overwritten the first argument. The kernel shows its own copy only at what it
 * takes for the start of a call, which it judges by the stop's siginfo. Setting a call number would
 * show it in /proc, but recent kernels then overwrite that copy too.
 */
long registers_returning_call(pid_t tid, struct registers *registers)
{
	siginfo_t stop,
		at_start = { .si_signo = SIGTRAP, .si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8 };
	struct __ptrace_syscall_info call = { 0 };

	if (!is_svc(tid, registers->pc - 4) || ptrace(PTRACE_GETSIGINFO, tid, NULL, &stop) ||
	    ptrace(PTRACE_SETSIGINFO, tid, NULL, &at_start))
		return -1;
	ptrace(PTRACE_GET_SYSCALL_INFO, tid, sizeof(call), &call);
	ptrace(PTRACE_SETSIGINFO, tid, NULL, &stop);
	if (call.op != PTRACE_SYSCALL_INFO_SECCOMP)
		return -1;
	registers->arguments[0] = call.seccomp.args[0];
	return (long)registers->general.regs[NUMBER_REGISTER];
}

void registers_restart_call(pid_t tid, struct registers *registers)
{
	registers->result = registers->general.regs[0] = registers->arguments[0];
	registers_move_pc(registers, registers->pc - 4);
	registers_set(tid, registers);
}

void registers_divert(pid_t tid, struct registers registers, long call, long awaited, uint64_t code,
		      bool is_caller_known)
{
	(void)call;
	registers.general.regs[0] += awaited;
	registers.general.regs[16] = registers.pc;
	registers.general.regs[17] = registers.arguments[0];
	registers_move_pc(&registers, code);
	if (is_caller_known && !registers_has_shadow_stack(tid))
		registers_set(tid, &registers);
}

bool registers_has_shadow_stack(pid_t tid)
{
	uint64_t state[3];

	return transfer(PTRACE_GETREGSET, tid, NT_SHADOW_STACK, state, sizeof(state)) &&
	       state[0] & 1;
}

/* The frame has the 128-bit registers. What SVE adds to them is restored by ptrace alone. */
void registers_build_frame(pid_t tid, const struct registers *saved,
			   const struct vector_registers *vectors, uint64_t signal_mask,
			   const struct remote_call *call, struct call_frame *frame)
{
	enum { BRANCH_TYPE = 3 << 10 };
	struct user_regs_struct *start = &frame->start.general;
	struct user_fpsimd_struct simd = { 0 };
	uint64_t top = call->stack_top ? call->stack_top : saved->stack_pointer;
	ucontext_t context = { .uc_stack.ss_flags = KEEPS_SIGNAL_STACK,
			       .uc_mcontext = { .sp = saved->stack_pointer,
						.pc = saved->pc,
						.pstate = saved->general.pstate } };

	(void)vectors;
	transfer(PTRACE_GETREGSET, tid, NT_PRFPREG, &simd, sizeof(simd));
	struct fpsimd_context record = { .head = { FPSIMD_MAGIC, sizeof(record) },
					 .fpsr = simd.fpsr,
					 .fpcr = simd.fpcr };

	memcpy(record.vregs, simd.vregs, sizeof(record.vregs));
	memcpy(context.uc_mcontext.__reserved, &record, sizeof(record));
	memcpy(context.uc_mcontext.regs, saved->general.regs, sizeof(saved->general.regs));
	memcpy(&context.uc_sigmask, &signal_mask, sizeof(signal_mask));
	frame->bytes = sizeof(siginfo_t) + sizeof(context);
	frame->address = (top - frame->bytes) & ~UINT64_C(15);
	memset(frame->data, 0, sizeof(siginfo_t));
	memcpy(frame->data + sizeof(siginfo_t), &context, sizeof(context));
	*start = saved->general;
	start->pc = call->function;
	start->sp = frame->address;
	start->pstate &= ~BRANCH_TYPE;
	start->regs[LINK_REGISTER] = call->sigreturn;
	memcpy(start->regs, call->arguments, sizeof(call->arguments));
}

static bool change_system_call(pid_t tid, struct registers *registers, int number)
{
	return registers_set(tid, registers) &&
	       transfer(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof(number));
}

#endif

const size_t sigreturn_code_bytes = sizeof(sigreturn_code) - 1;

/* Skipping the call would show the number -1 to a seccomp filter, which may kill for that. */
bool registers_put_off_sigreturn(pid_t tid, struct registers *registers)
{
	registers_move_pc(registers, registers->pc - sigreturn_code_bytes);
	return change_system_call(tid, registers, SYS_getpid);
}
