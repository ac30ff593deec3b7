/* Turns rules about system calls into a BPF program, with libseccomp, which it loads and unloads.
 */
#pragma once

#include <seccomp.h>

#include "runtime/base/buf.h"
#include "runtime/base/error.h"

/* The kernel reads 32 bits of most arguments, so a rule must not let the others hide a value. */
#define ARG_MASKED(index, mask, value)         \
    {                                          \
        index, SCMP_CMP_MASKED_EQ, mask, value \
    }
#define ARG_IS(index, value) ARG_MASKED(index, UINT32_MAX, value)
#define ARG_HAS(index, bits) ARG_MASKED(index, bits, bits)
#define ARG_IS_NOT(index, value)  \
    {                             \
        index, SCMP_CMP_NE, value \
    }
#define ARG_ABOVE(index, value)   \
    {                             \
        index, SCMP_CMP_GT, value \
    }

/* Two rules with different actions must not match the same call. */
struct rule {
    uint32_t action;
    const char *calls;           /* names, with spaces between them */
    struct scmp_arg_cmp when[2]; /* all of these */
};

struct rulebook;

/* It allows what no rule matches, and kills a program that calls as another architecture. */
int rulebook_new(struct rulebook **out, struct error *err);
/* Accepts NULL. */
void rulebook_free(struct rulebook *book);
DEFINE_RELEASE(rulebook)

/* A failure is kept for rulebook_export. */
void rulebook_add(struct rulebook *book, const struct rule *rule);
/* Appends the instructions. */
int rulebook_export(const struct rulebook *book, struct buf *out, struct error *err);
