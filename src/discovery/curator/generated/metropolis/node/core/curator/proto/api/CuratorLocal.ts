// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
// Original file: proto/curator.proto

import type * as grpc from '@grpc/grpc-js';
import type { MethodDefinition } from '@grpc/proto-loader';
import type {
  GetCurrentLeaderRequest as _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest,
  GetCurrentLeaderRequest__Output as _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest__Output,
} from '../../../../../../metropolis/node/core/curator/proto/api/GetCurrentLeaderRequest.js';
import type {
  GetCurrentLeaderResponse as _metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse,
  GetCurrentLeaderResponse__Output as _metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse__Output,
} from '../../../../../../metropolis/node/core/curator/proto/api/GetCurrentLeaderResponse.js';

export interface CuratorLocalClient extends grpc.Client {
  GetCurrentLeader(
    argument: _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest,
    metadata: grpc.Metadata,
    options?: grpc.CallOptions,
  ): grpc.ClientReadableStream<_metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse__Output>;
  GetCurrentLeader(
    argument: _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest,
    options?: grpc.CallOptions,
  ): grpc.ClientReadableStream<_metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse__Output>;
  getCurrentLeader(
    argument: _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest,
    metadata: grpc.Metadata,
    options?: grpc.CallOptions,
  ): grpc.ClientReadableStream<_metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse__Output>;
  getCurrentLeader(
    argument: _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest,
    options?: grpc.CallOptions,
  ): grpc.ClientReadableStream<_metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse__Output>;
}

export interface CuratorLocalHandlers extends grpc.UntypedServiceImplementation {
  GetCurrentLeader: grpc.handleServerStreamingCall<
    _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest__Output,
    _metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse
  >;
}

export interface CuratorLocalDefinition extends grpc.ServiceDefinition {
  GetCurrentLeader: MethodDefinition<
    _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest,
    _metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse,
    _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest__Output,
    _metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse__Output
  >;
}
