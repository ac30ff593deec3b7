#include "runtime/tls/tls_error.h"

#include <openssl/err.h>

int tls_error(struct error *err, const char *attempt)
{
    const char *reason = ERR_reason_error_string(ERR_peek_error());

    ERR_clear_error();
    return error_set(err, ERROR_FAILED, "%s: %s", attempt, reason ? reason : "failed in OpenSSL");
}
