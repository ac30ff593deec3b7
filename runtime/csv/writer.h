/*
 * Writes RFC 4180 in UTF-8, with commas and LF. Values are unchanged, and quoted only where that
 * RFC or our own reader needs it to give them back.
 */
#pragma once

#include "runtime/base/buf.h"
#include "runtime/csv/row.h"

void csv_append_header(struct buf *out, const struct csv_row *header);
void csv_append_row(struct buf *out, const struct csv_row *row);
