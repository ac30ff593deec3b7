#include "tests/support/files.h"

#include <sys/stat.h>

#include "runtime/base/alloc.h"
#include "runtime/base/fs.h"
#include "tests/support/test.h"

void put_file(const char *folder, const char *name, const char *text)
{
    AUTO(memory_release) char *path = xasprintf("%s/%s", folder, name);
    AUTO(memory_release) char *parent = xstrndup(path, (size_t)(strrchr(path, '/') - path));
    struct error err;

    assert_ok(fs_make_folders(parent, 0700, &err));
    assert_ok(fs_write(path, text, strlen(text), 0600, &err));
}

bool has_file(const char *folder, const char *name)
{
    AUTO(memory_release) char *path = xasprintf("%s/%s", folder, name);
    struct stat status;

    return lstat(path, &status) == 0;
}
