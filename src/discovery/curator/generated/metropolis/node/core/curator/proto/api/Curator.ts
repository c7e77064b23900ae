// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
// Original file: proto/curator.proto

import type * as grpc from '@grpc/grpc-js';
import type { MethodDefinition } from '@grpc/proto-loader';
import type {
  WatchEvent as _metropolis_node_core_curator_proto_api_WatchEvent,
  WatchEvent__Output as _metropolis_node_core_curator_proto_api_WatchEvent__Output,
} from '../../../../../../metropolis/node/core/curator/proto/api/WatchEvent.js';
import type {
  WatchRequest as _metropolis_node_core_curator_proto_api_WatchRequest,
  WatchRequest__Output as _metropolis_node_core_curator_proto_api_WatchRequest__Output,
} from '../../../../../../metropolis/node/core/curator/proto/api/WatchRequest.js';

export interface CuratorClient extends grpc.Client {
  Watch(
    argument: _metropolis_node_core_curator_proto_api_WatchRequest,
    metadata: grpc.Metadata,
    options?: grpc.CallOptions,
  ): grpc.ClientReadableStream<_metropolis_node_core_curator_proto_api_WatchEvent__Output>;
  Watch(
    argument: _metropolis_node_core_curator_proto_api_WatchRequest,
    options?: grpc.CallOptions,
  ): grpc.ClientReadableStream<_metropolis_node_core_curator_proto_api_WatchEvent__Output>;
  watch(
    argument: _metropolis_node_core_curator_proto_api_WatchRequest,
    metadata: grpc.Metadata,
    options?: grpc.CallOptions,
  ): grpc.ClientReadableStream<_metropolis_node_core_curator_proto_api_WatchEvent__Output>;
  watch(
    argument: _metropolis_node_core_curator_proto_api_WatchRequest,
    options?: grpc.CallOptions,
  ): grpc.ClientReadableStream<_metropolis_node_core_curator_proto_api_WatchEvent__Output>;
}

export interface CuratorHandlers extends grpc.UntypedServiceImplementation {
  Watch: grpc.handleServerStreamingCall<
    _metropolis_node_core_curator_proto_api_WatchRequest__Output,
    _metropolis_node_core_curator_proto_api_WatchEvent
  >;
}

export interface CuratorDefinition extends grpc.ServiceDefinition {
  Watch: MethodDefinition<
    _metropolis_node_core_curator_proto_api_WatchRequest,
    _metropolis_node_core_curator_proto_api_WatchEvent,
    _metropolis_node_core_curator_proto_api_WatchRequest__Output,
    _metropolis_node_core_curator_proto_api_WatchEvent__Output
  >;
}
