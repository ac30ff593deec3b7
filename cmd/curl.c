#include "cmd/curl.h"

#include <dlfcn.h>

#define LOAD(name) (*(void **)&curl.name = dlsym(library, "curl_" #name))

int curl_load(const struct curl **out, struct error *err)
{
    static struct curl curl;
    static void *library;

    if (!library)
        library = dlopen("libcurl.so.4", RTLD_LAZY | RTLD_LOCAL);
    if (!library || !LOAD(easy_init) || !LOAD(easy_reset) || !LOAD(easy_setopt) ||
        !LOAD(easy_perform) || !LOAD(easy_getinfo) || !LOAD(easy_strerror) || !LOAD(easy_cleanup))
        return error_set(err, ERROR_FAILED, "load libcurl: %s", dlerror());
    *out = &curl;
    return 0;
}
