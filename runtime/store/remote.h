/* The store across the socket between the node and its child. */
#pragma once

#include "runtime/rpc/rpc.h"
#include "runtime/store/store.h"

/*
 * In the main process: sends every live document, then every later change, and serves the child's
 * requests. Stop `feed` before freeing the rpc.
 */
void store_export(struct store *store, struct rpc *rpc, struct store_watch *feed);

/* In the child. The mirror is whole once any call that follows store_export has arrived. */
struct store *store_import(struct rpc *rpc);
