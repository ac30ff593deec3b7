/* The API's one table, and the steps that it names. docs/api.md describes each route. */
#pragma once

#include "modules/api/request.h"

/* NULL if there is none. */
const struct api_route *api_route_find(const char *path);

typedef int api_gather_fn(const json_t *params, struct query *query, struct error *err);

api_step_fn route_health, route_status;

api_step_fn route_peer_invite, route_peer_join, route_peer_list, route_peer_remove;
json_t *peers_describe(const struct node *node);
/* Whether it is an introduced peer to which we need no link now, or ever. */
bool peer_is_idle(const struct node *node, const char *id);

api_step_fn route_node_list, route_node_remove;

api_gather_fn gather_table, gather_tables;
api_step_fn route_data_list, route_data_show, route_data_remove, route_data_download;
api_step_fn route_data_upload;
json_t *table_describe(const char *name, const json_t *body);

api_gather_fn gather_table_and_grants, gather_grants, gather_grant;
api_step_fn route_grant_create, route_grant_list, route_grant_revoke;

api_gather_fn gather_job, gather_job_and_parts, gather_jobs;
api_step_fn route_job_create, route_job_approve, route_job_stop, route_job_cancel;
api_step_fn route_job_list, route_job_show, route_job_log;
/* The job that the parameter "job_id" names, from memory if it is live. */
int job_find(const struct api_request *request, const struct doc **out, struct error *err);
