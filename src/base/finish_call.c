#include "base/finish_call.h"

#include <stddef.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/compiler.h"

/* Each entry keeps the registers that a system call keeps, and passes its arguments as an array. */
/* clang-format off */
#define ENTRY(code) __asm__( \
	".pushsection finish_call, \"ax\"; .balign 4; .globl " NAME_OF(FINISH_CALL) "\n" \
	".type " NAME_OF(FINISH_CALL) ", %function; " NAME_OF(FINISH_CALL) ": .cfi_startproc\n" \
	code "\n.cfi_endproc; .popsection")

#ifdef __x86_64__
ENTRY(".cfi_def_cfa_offset 0; .cfi_register %rip, %rcx\n"
      "lea -136(%rsp), %rsp; .cfi_adjust_cfa_offset 136\n"
      ".irp r, rcx, r9, r8, r10, rdx, rsi, rdi\n push %\\r; .cfi_adjust_cfa_offset 8\n.endr\n"
      ".cfi_offset %rip, -144; mov %rax, %rdi; mov %r11, %rsi; mov %rsp, %rdx; call finish\n"
      ".irp r, rdi, rsi, rdx, r10, r8, r9, rcx\n pop %\\r; .cfi_adjust_cfa_offset -8\n.endr\n"
      ".cfi_register %rip, %rcx; lea 136(%rsp), %rsp; .cfi_def_cfa_offset 0; jmp *%rcx");
#else
ENTRY(".cfi_return_column x16; sub sp, sp, 176; .cfi_def_cfa_offset 176; str x17, [sp]\n"
      ".irp r, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,18\n str x\\r, [sp, 8 * \\r]\n.endr\n"
      "mrs x1, nzcv; stp x1, x30, [sp, 160]; .cfi_offset x16, -48; .cfi_offset x30, -8\n"
      "mov x1, x8; mov x2, sp; bl finish; ldp x1, x30, [sp, 160]; msr nzcv, x1\n"
      ".irp r, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,18\n ldr x\\r, [sp, 8 * \\r]\n.endr\n"
      "add sp, sp, 176; .cfi_def_cfa_offset 0; .cfi_restore x16; .cfi_restore x30; ret x16");
#endif
/* clang-format on */

static ALWAYS_INLINE long call(long number, const long arguments[4])
{
#ifdef __x86_64__
	__asm__ volatile("mov %4, %%r10; xor %%r8d, %%r8d; xor %%r9d, %%r9d; syscall"
			 : "+a"(number)
			 : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]),
			   "r"(arguments[3])
			 : "rcx", "r8", "r9", "r10", "r11", "memory");
#else
	__asm__ volatile(
		"ldp x0, x1, [%1]; ldp x2, x3, [%1, 16]; mov x4, 0; mov x5, 0; mov x8, %0\n"
		"svc 0; mov %0, x0"
		: "+r"(number)
		: "r"(arguments)
		: "x0", "x1", "x2", "x3", "x4", "x5", "x8", "memory");
#endif
	return number;
}

/* Each piece that is left takes one call. */
static __attribute__((used, section("finish_call"))) long finish(long result, long number,
								 const long *given)
{
	const struct msghdr *whole = (const void *)given[1];
	int is_message = number == SYS_sendmsg || number == SYS_recvmsg;
	int is_vector = is_message || number == SYS_writev || number == SYS_readv;
	int count_at = number == SYS_getrandom ? 1 : number == SYS_sendfile ? 3 : 2;
	const struct iovec *pieces = is_message ? whole->msg_iov : (const void *)given[1];
	size_t count = is_message ? whole->msg_iovlen : is_vector ? (size_t)given[2] : 1;
	size_t done = result;

	for (size_t i = 0; i < count; i++) {
		size_t bytes = is_vector ? pieces[i].iov_len : (size_t)given[count_at];

		if (done >= bytes) {
			done -= bytes;
			continue;
		}
		long arguments[4] = { given[0], given[1], given[2], given[3] };
		struct iovec rest = { is_vector ? (char *)pieces[i].iov_base + done : NULL,
				      bytes - done };
		volatile struct msghdr message;

		/* An initialiser could become a call of memset. */
		message.msg_name = message.msg_control = NULL;
		message.msg_controllen = message.msg_namelen = message.msg_flags = 0;
		message.msg_iov = &rest;
		message.msg_iovlen = 1;
		if (is_vector)
			arguments[1] = is_message ? (long)&message : (long)&rest;
		else if (number != SYS_sendfile)
			arguments[count_at - 1] += (long)done;
		if (!is_message)
			arguments[count_at] = is_vector ? 1 : (long)rest.iov_len;
		long more = call(number, arguments);

		done = 0;
		result += more > 0 ? more : 0;
		if (more != (long)rest.iov_len)
			break;
	}
	return result;
}
