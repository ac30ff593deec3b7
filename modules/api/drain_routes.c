#include "modules/api/routes.h"
#include "runtime/base/clock.h"
#include "runtime/resource/drain.h"

int route_drain(struct api_request *request, UNUSED struct error *err)
{
    struct txn txn = { 0 };

    if (drain_is_on(store_live(request->node->store))) {
        api_succeed(request, NULL);
        return 0;
    }
    txn_create(&txn, KIND_DRAIN, DRAIN_ID, NULL, DOC_LIVE,
               json_pack("{sI}", "since_ms", (json_int_t)clock_wall_ms()));
    api_commit(request, &txn, NULL, "draining: no new task starts until `sotto undrain`");
    return 0;
}

int route_undrain(struct api_request *request, UNUSED struct error *err)
{
    const struct doc *drain = docs_get(store_live(request->node->store), KIND_DRAIN, DRAIN_ID);
    struct txn txn = { 0 };

    if (!drain) {
        api_succeed(request, NULL);
        return 0;
    }
    txn_delete(&txn, drain);
    api_commit(request, &txn, NULL, "no longer draining");
    return 0;
}
