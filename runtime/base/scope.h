/* Scope-bound cleanup, and the few macros that every file uses. */
#pragma once

#include <stddef.h>
#include <stdlib.h>
#include <unistd.h>

/* Calls `release` with the variable's address when the variable goes out of scope. */
#define AUTO(release) __attribute__((cleanup(release)))

/* Yields a pointer and leaves NULL behind, so that its cleanup does nothing. */
#define MOVE(pointer)                           \
    __extension__({                             \
        __typeof__(pointer) moved_ = (pointer); \
        (pointer) = NULL;                       \
        moved_;                                 \
    })

/* Defines `name_release` for AUTO from `name_free`, which must accept NULL. */
#define DEFINE_RELEASE(name)                              \
    static inline void name##_release(struct name **slot) \
    {                                                     \
        name##_free(MOVE(*slot));                         \
    }

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define PRINTF(format_at, arguments_at) __attribute__((format(printf, format_at, arguments_at)))
#define UNUSED __attribute__((unused))

/* For a variable of any pointer type whose memory came from malloc. */
static inline void memory_release(void *slot)
{
    free(MOVE(*(void **)slot));
}

static inline int fd_move(int *fd)
{
    int moved = *fd;

    *fd = -1;
    return moved;
}

static inline void fd_release(int *fd)
{
    if (*fd >= 0)
        close(fd_move(fd));
}
