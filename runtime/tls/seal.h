/* Encryption of small texts for the store: XChaCha20-Poly1305, with a random nonce for each. */
#pragma once

#include <openssl/types.h>
#include <stdbool.h>

#include "runtime/base/buf.h"
#include "runtime/base/error.h"

struct seal_key {
    uint8_t bytes[32];
};

/* From the secret number of an EC or RSA key, so the form of the key's file does not matter. */
int seal_key_derive(const EVP_PKEY *from, struct seal_key *out, struct error *err);

/* Base64, which the caller frees. It opens only under the same `label`, which is not secret. */
char *seal(const struct seal_key *key, const char *label, const char *text);
/* Appends the text. False if the key or the label differs, or if `sealed` was changed. */
bool unseal(const struct seal_key *key, const char *label, const char *sealed, struct buf *out);
