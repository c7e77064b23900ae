/* The call to JavaScript. */
#include "relay.h"

/* A turn that only moves bytes never enters JavaScript, so the scopes open on its first event. */
void emit(Relay *relay, Event event, uint32_t id, double first, int second) {
  napi_env env = relay->env;
  if (!relay->scope) {
    napi_open_handle_scope(env, &relay->handles);
    napi_get_reference_value(env, relay->on_event, &relay->callback);
    napi_open_callback_scope(env, relay->callback, relay->context, &relay->scope);
  }
  napi_value values[4], error;
  napi_create_uint32(env, event, &values[0]);
  napi_create_uint32(env, id, &values[1]);
  napi_create_double(env, first, &values[2]);
  napi_create_int32(env, second, &values[3]);
  if (napi_call_function(env, relay->callback, relay->callback, 4, values, NULL) == napi_ok) return;
  bool thrown = false;
  napi_is_exception_pending(env, &thrown);
  if (!thrown) return;
  napi_get_and_clear_last_exception(env, &error);
  napi_fatal_exception(env, error); /* an uncaught exception, as from any other callback */
}

/* Ends a turn, which runs the promises and ticks that its events queued. */
void emit_done(Relay *relay) {
  if (!relay->scope) return;
  napi_close_callback_scope(relay->env, relay->scope);
  napi_close_handle_scope(relay->env, relay->handles);
  relay->scope = NULL;
}
