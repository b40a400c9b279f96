/* The function of TLS descriptors, by which code that was compiled with -mtls-dialect=gnu2 finds a
 * thread-local. It gets the descriptor in rax, whose second word points to a `struct variable` of
 * linker.c. It gives the variable's distance from the thread pointer, and must keep every other
 * register. A thread's first use calls the C library, so then the vector registers are saved too:
 * the parts 0 to 2 and 5 to 7 of `xsave`, which take 2,688 bytes. */
__asm__(
    ".pushsection .text.midplane_tls_descriptor,\"ax\",@progbits\n"
    ".globl midplane_tls_descriptor\n"
    ".type midplane_tls_descriptor,@function\n"
    "midplane_tls_descriptor:\n"
    "  push %rbp; mov %rsp,%rbp; push %rbx\n"
    "  push %rcx; push %rdx; push %rsi; push %rdi; push %r8; push %r9; push %r10; push %r11\n"
    "  and $-64,%rsp\n"
    "  mov 8(%rax),%rbx; mov %rbx,%rdi\n"
    "  call midplane_tls_find\n"
    "  test %rax,%rax; jnz 1f\n"
    "  sub $2688,%rsp\n"
    /* `xrstor` refuses a header that is not zero where `xsave` has left it alone. */
    "  lea 512(%rsp),%rdi; mov $8,%ecx; rep stosq\n"
    "  mov $0xe7,%eax; xor %edx,%edx; xsave (%rsp)\n"
    "  mov %rbx,%rdi; call midplane_tls_address; mov %rax,%rbx\n"
    "  mov $0xe7,%eax; xor %edx,%edx; xrstor (%rsp)\n"
    "  mov %rbx,%rax\n"
    "1:sub %fs:0,%rax\n"
    "  lea -72(%rbp),%rsp\n"
    "  pop %r11; pop %r10; pop %r9; pop %r8; pop %rdi; pop %rsi; pop %rdx; pop %rcx\n"
    "  pop %rbx; pop %rbp; ret\n"
    ".size midplane_tls_descriptor,.-midplane_tls_descriptor\n"
    ".popsection\n");
