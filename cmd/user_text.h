#pragma once

#include "runtime/base/buf.h"
#include "runtime/base/error.h"

/*
 * Appends what an editor saved, in UTF-8 or UTF-16 and with any line ends, as UTF-8 with "\n" and
 * no byte order mark. `name` is for messages.
 */
int user_text_decode(const char *name, const struct buf *bytes, struct buf *out, struct error *err);
