#include "base/finish_call.h"

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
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

/* Another stop may send the thread here again, which takes x16 and x17. */
static ALWAYS_INLINE long call(long number, const long arguments[5])
{
#ifdef __x86_64__
	__asm__ volatile("mov 24(%4), %%r10; mov 32(%4), %%r8; xor %%r9d, %%r9d; syscall"
			 : "+a"(number)
			 : "D"(arguments[0]), "S"(arguments[1]), "d"(arguments[2]), "r"(arguments)
			 : "rcx", "r8", "r9", "r10", "r11", "memory");
#else
	__asm__ volatile(
		"ldp x0, x1, [%1]; ldp x2, x3, [%1, 16]; ldr x4, [%1, 32]; mov x5, 0; mov x8, %0\n"
		"svc 0; mov %0, x0"
		: "+r"(number)
		: "r"(arguments)
		: "x0", "x1", "x2", "x3", "x4", "x5", "x8", "x16", "x17", "memory");
#endif
	return number;
}

/*
 * A call that has done a part returns that at a signal or an error, and leaves the error for the
 * next call. One that has done nothing yet would be restarted, use the error up, or raise SIGPIPE.
 * So this waits in its place, and returns whether the transfer can go on.
 */
static ALWAYS_INLINE bool await_progress(long fd, bool is_reading)
{
	struct pollfd wanted = { (int)fd, is_reading ? POLLIN : POLLOUT, 0 };
	struct timeval limit = { 0, 0 };
	socklen_t bytes = sizeof(limit);

	call(SYS_getsockopt, (const long[]){ fd, SOL_SOCKET, is_reading ? SO_RCVTIMEO : SO_SNDTIMEO,
					     (long)&limit, (long)&bytes });
	struct timespec wait = { limit.tv_sec, limit.tv_usec * 1000 };
	long timeout = wait.tv_sec | wait.tv_nsec ? (long)&wait : 0;

	return call(SYS_ppoll, (const long[]){ (long)&wanted, 1, timeout, 0, 0 }) > 0 &&
	       !(wanted.revents & (is_reading ? POLLERR : POLLERR | POLLHUP));
}

enum { PIECES_AT_ONCE = 64 };

static __attribute__((used, section("finish_call"))) long finish(long first, long number,
								 const long *given)
{
	const struct msghdr *whole = (const void *)given[1];
	bool is_message = number == SYS_sendmsg || number == SYS_recvmsg;
	bool is_vector = is_message || number == SYS_writev || number == SYS_readv;
	int count_at = number == SYS_getrandom ? 1 : number == SYS_sendfile ? 3 : 2;
	struct iovec only = { (void *)given[count_at - 1], given[count_at] }, rest[PIECES_AT_ONCE];
	const struct iovec *piece = is_message ? whole->msg_iov : is_vector ? (void *)whole : &only;
	const struct iovec *end = piece + (is_message ? whole->msg_iovlen :
					   is_vector  ? (size_t)given[2] :
							1);
	long result = (uint32_t)first;

	for (size_t done = result; piece < end; first = 0) {
		size_t count = 0, bytes = 0;

		for (; piece < end && count < PIECES_AT_ONCE; piece++) {
			size_t skipped = done < piece->iov_len ? done : piece->iov_len;

			done -= skipped;
			rest[count] = (struct iovec){ (char *)piece->iov_base + skipped,
						      piece->iov_len - skipped };
			bytes += rest[count].iov_len;
			count += rest[count].iov_len > 0;
		}
		if (!count || (first & (FINISH_AWAITS_ROOM | FINISH_AWAITS_DATA) &&
			       !await_progress(given[0], first & FINISH_AWAITS_DATA)))
			break;
		long arguments[5] = { given[0], given[1], given[2], given[3], 0 };
		volatile struct msghdr message;

		/* An initialiser could become a call of memset. */
		message.msg_name = message.msg_control = NULL;
		message.msg_controllen = message.msg_namelen = message.msg_flags = 0;
		message.msg_iov = rest;
		message.msg_iovlen = count;
		if (is_vector)
			arguments[1] = is_message ? (long)&message : (long)rest;
		else if (number != SYS_sendfile)
			arguments[count_at - 1] = (long)rest->iov_base;
		if (!is_message)
			arguments[count_at] = (long)(is_vector ? count : bytes);
		long more = call(number, arguments);

		result += more > 0 ? more : 0;
		if (more != (long)bytes)
			break;
	}
	return result;
}
