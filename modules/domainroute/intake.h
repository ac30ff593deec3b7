/* What a node makes of a master's directory. */
#pragma once

#include "runtime/store/round.h"

/*
 * The round's key is the sender, and `message` is untrusted. A directory is refused whole, with
 * nothing proposed; else the answer is to be sent once the round's transaction is on disk.
 */
int intake_decide(struct round *round, const json_t *message, json_t **out_answer,
                  struct error *err);
