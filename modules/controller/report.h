/* What the parties that this node serves have to say about a job. */
#pragma once

#include "runtime/resource/job.h"
#include "runtime/store/round.h"

/*
 * Before a consent is reported, the party's machines must be able to hold each of its tasks when
 * they are idle. True if some party's cannot, whose consent the round then changes to "unable".
 */
bool reports_check_room(struct round *round, const json_t *job);

/* From speaker to report, for those parties and for whoever else has given an order here. */
json_t *reports_of_our_own(struct round *round, const json_t *job);
