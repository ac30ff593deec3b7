#include "supervisor/sandbox/rulebook.h"

#include <dlfcn.h>
#include <linux/filter.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"

#define TYPE_OF(name) __typeof__(&seccomp_##name)
#define LOAD(book, name) (*(void **)&(book)->name = dlsym((book)->library, "seccomp_" #name))
#define AS_BINARY_TREE 2

struct rulebook {
    void *library;
    TYPE_OF(init) init;
    TYPE_OF(release) release;
    TYPE_OF(attr_set) attr_set;
    TYPE_OF(syscall_resolve_name) syscall_resolve_name;
    TYPE_OF(rule_add_array) rule_add_array;
    TYPE_OF(export_bpf) export_bpf;

    scmp_filter_ctx context;
    bool failed;
    struct error err;
};

int rulebook_new(struct rulebook **out, struct error *err)
{
    AUTO(rulebook_release) struct rulebook *book = NEW(struct rulebook);

    book->library = dlopen("libseccomp.so.2", RTLD_LAZY | RTLD_LOCAL);
    if (!book->library || !LOAD(book, init) || !LOAD(book, release) || !LOAD(book, attr_set) ||
        !LOAD(book, syscall_resolve_name) || !LOAD(book, rule_add_array) || !LOAD(book, export_bpf))
        return error_set(err, ERROR_FAILED, "load libseccomp: %s", dlerror());

    book->context = book->init(SCMP_ACT_ALLOW);
    if (!book->context ||
        book->attr_set(book->context, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_KILL_PROCESS) < 0 ||
        book->attr_set(book->context, SCMP_FLTATR_CTL_OPTIMIZE, AS_BINARY_TREE) < 0)
        return error_set(err, ERROR_FAILED, "libseccomp or the kernel is too old for the filter");
    *out = MOVE(book);
    return 0;
}

void rulebook_free(struct rulebook *book)
{
    if (!book)
        return;
    if (book->context)
        book->release(book->context);
    if (book->library)
        dlclose(book->library);
    free(book);
}

void rulebook_add(struct rulebook *book, const struct rule *rule)
{
    AUTO(memory_release) char *names = xstrdup(rule->calls);
    unsigned count = 0;

    while (count < ARRAY_SIZE(rule->when) && rule->when[count].op)
        count++;
    for (char *rest = names, *name; !book->failed && (name = strsep(&rest, " "));) {
        int number = book->syscall_resolve_name(name), result = -ENOSYS;

        if (number >= 0)
            result = book->rule_add_array(book->context, rule->action, number, count, rule->when);
        else if (number != __NR_SCMP_ERROR)
            continue; /* only other architectures have it */
        if (result < 0) {
            book->failed = true;
            error_write(&book->err, ERROR_FAILED, "libseccomp refuses a rule for %s: %s", name,
                        strerror(-result));
        }
    }
}

int rulebook_export(const struct rulebook *book, struct buf *out, struct error *err)
{
    AUTO(fd_release) int fd = memfd_create("filter", MFD_CLOEXEC);

    if (book->failed) {
        *err = book->err;
        return -1;
    }
    if (fd < 0 || book->export_bpf(book->context, fd) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        return error_errno(err, "export the filter");
    return fd_read_rest(fd, "the filter", BPF_MAXINSNS * sizeof(struct sock_filter), out, err);
}
