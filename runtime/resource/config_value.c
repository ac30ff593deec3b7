#include "runtime/resource/config_value.h"

#include <string.h>

#include "runtime/resource/app_field.h"

int config_key_check(const char *what, const char *key, struct error *err)
{
    if (!key || !app_text_is_of(key, "._-", CONFIG_KEY_MAX_LENGTH) ||
        (strlen(key) <= 2 && strspn(key, ".") == strlen(key)))
        return error_set(err, ERROR_INVALID,
                         "%s \"%.80s\" must be 1 to %d of letters, digits, \".\", \"_\" and \"-\"",
                         what, key ? key : "", CONFIG_KEY_MAX_LENGTH);
    return 0;
}
