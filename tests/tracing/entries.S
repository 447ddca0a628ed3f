/* Functions that begin in the ways that make a trampoline hard. Each result is an error's. */
#define BEGIN(name) .globl name; .type name, %function; name:
#define END(name) .size name, . - name

	.data
global:	.quad -4
	.text

#if defined(LOOP) && defined(__x86_64__)
BEGIN(seteuid); push %rbx; 1: dec %edi; jg 1b; pop %rbx; ret; END(seteuid)
#elif defined(FAR) && defined(__x86_64__)
BEGIN(seteuid); push %rbx; 1: dec %edi; .skip 300, 0x90; jg 1b; pop %rbx; ret; END(seteuid)
#elif defined(LOOP) || defined(FAR)
BEGIN(seteuid); adr x1, .; ret; END(seteuid)
#elif defined(SHORT) && defined(__x86_64__)
BEGIN(seteuid); ret; END(seteuid)
BEGIN(neighbour); mov $1, %eax; ret; END(neighbour)
#elif defined(SHORT)
BEGIN(seteuid); ret; END(seteuid)

#elif defined(__x86_64__)
BEGIN(munmap); push %rbx; mov (%rdi), %rax; pop %rbx; ret; END(munmap)
BEGIN(setreuid); test %edi, %edi; je 1f; push $-3; pop %rax; ret; 1: mov $-2, %rax; ret; END(setreuid)
BEGIN(setuid); endbr64; pause; mov global(%rip), %rax; ret; END(setuid)
other: mov $-5, %rax; ret
BEGIN(pthread_setname_np); push %rbx; call other; pop %rbx; dec %rax; ret; END(pthread_setname_np)
#else
BEGIN(munmap); ldr x0, [x0]; ret; END(munmap)
BEGIN(setreuid); cbz w0, 1f; mov x0, -3; ret; 1: mov x0, -2; ret; END(setreuid)
BEGIN(setuid); hint #25; adrp x0, global; ldr x0, [x0, :lo12:global]; hint #29; ret; END(setuid)
other: mov x0, -6; ret
BEGIN(pthread_setname_np); hint #34; b other; END(pthread_setname_np)
#endif

	.section .note.GNU-stack, "", %progbits
