/* The dispatcher's exported functions. They are jumps, so they need not know the parameters, whose
 * types differ between ABIs. No MPI function takes a floating-point argument. */
#include "dispatch/installed.h"

#if defined __x86_64__
.macro jump index
    endbr64
    mov $\index, %r11d
    jmp *dispatch_slots + 8 * \index(%rip)
.endm

    .text
dispatch_unbound:
    .cfi_startproc
    endbr64
    .irp register, rdi, rsi, rdx, rcx, r8, r9, rax
    push %\register
    .cfi_adjust_cfa_offset 8
    .endr
    mov %r11, %rdi
    call dispatch_first_call
    mov %rax, %r11
    .irp register, rax, r9, r8, rcx, rdx, rsi, rdi
    pop %\register
    .cfi_adjust_cfa_offset -8
    .endr
    jmp *%r11
    .cfi_endproc

#elif defined __aarch64__
.macro jump index
    mov x17, \index
    adrp x16, dispatch_slots + 8 * \index
    ldr x16, [x16, :lo12:dispatch_slots + 8 * \index]
    br x16
.endm

    .text
dispatch_unbound:
    stp x29, x30, [sp, -80]!
    mov x29, sp
    stp x0, x1, [sp, 16]
    stp x2, x3, [sp, 32]
    stp x4, x5, [sp, 48]
    stp x6, x7, [sp, 64]
    mov x0, x17
    bl dispatch_first_call
    mov x16, x0
    ldp x0, x1, [sp, 16]
    ldp x2, x3, [sp, 32]
    ldp x4, x5, [sp, 48]
    ldp x6, x7, [sp, 64]
    ldp x29, x30, [sp], 80
    br x16

#else
#error "the dispatcher has jumps only for x86-64 and AArch64; use `make install` for each MPI"
#endif

.set count, 0
.macro entry name
    .globl \name
    .type \name, %function
    .balign 16
\name:
    jump count
    .size \name, . - \name
    .set count, count + 1
.endm

#define ENTRY(name) entry name;
DISPATCH_FUNCTIONS(ENTRY)

    .data
    .balign 8
    .globl dispatch_slots, dispatch_names, dispatch_unbound
    .hidden dispatch_slots, dispatch_names, dispatch_unbound
dispatch_slots:
    .rept count
    .quad dispatch_unbound
    .endr

.macro name_of function
    .pushsection .rodata
1:  .asciz "\function"
    .popsection
    .quad 1b
.endm

#define NAME_OF(function) name_of function;
dispatch_names:
DISPATCH_FUNCTIONS(NAME_OF)
    .quad 0

    .section .note.GNU-stack, "", %progbits
