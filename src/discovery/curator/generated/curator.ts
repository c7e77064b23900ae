// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
import type * as grpc from '@grpc/grpc-js';
import type { MessageTypeDefinition } from '@grpc/proto-loader';

import type {
  CuratorClient as _metropolis_node_core_curator_proto_api_CuratorClient,
  CuratorDefinition as _metropolis_node_core_curator_proto_api_CuratorDefinition,
} from './metropolis/node/core/curator/proto/api/Curator.js';
import type {
  CuratorLocalClient as _metropolis_node_core_curator_proto_api_CuratorLocalClient,
  CuratorLocalDefinition as _metropolis_node_core_curator_proto_api_CuratorLocalDefinition,
} from './metropolis/node/core/curator/proto/api/CuratorLocal.js';
import type {
  GetCurrentLeaderRequest as _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest,
  GetCurrentLeaderRequest__Output as _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest__Output,
} from './metropolis/node/core/curator/proto/api/GetCurrentLeaderRequest.js';
import type {
  GetCurrentLeaderResponse as _metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse,
  GetCurrentLeaderResponse__Output as _metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse__Output,
} from './metropolis/node/core/curator/proto/api/GetCurrentLeaderResponse.js';
import type {
  Node as _metropolis_node_core_curator_proto_api_Node,
  Node__Output as _metropolis_node_core_curator_proto_api_Node__Output,
} from './metropolis/node/core/curator/proto/api/Node.js';
import type {
  NodeRoles as _metropolis_node_core_curator_proto_api_NodeRoles,
  NodeRoles__Output as _metropolis_node_core_curator_proto_api_NodeRoles__Output,
} from './metropolis/node/core/curator/proto/api/NodeRoles.js';
import type {
  NodeStatus as _metropolis_node_core_curator_proto_api_NodeStatus,
  NodeStatus__Output as _metropolis_node_core_curator_proto_api_NodeStatus__Output,
} from './metropolis/node/core/curator/proto/api/NodeStatus.js';
import type {
  WatchEvent as _metropolis_node_core_curator_proto_api_WatchEvent,
  WatchEvent__Output as _metropolis_node_core_curator_proto_api_WatchEvent__Output,
} from './metropolis/node/core/curator/proto/api/WatchEvent.js';
import type {
  WatchRequest as _metropolis_node_core_curator_proto_api_WatchRequest,
  WatchRequest__Output as _metropolis_node_core_curator_proto_api_WatchRequest__Output,
} from './metropolis/node/core/curator/proto/api/WatchRequest.js';

type SubtypeConstructor<Constructor extends new (...args: any) => any, Subtype> = {
  new (...args: ConstructorParameters<Constructor>): Subtype;
};

export interface ProtoGrpcType {
  metropolis: {
    node: {
      core: {
        curator: {
          proto: {
            api: {
              Curator: SubtypeConstructor<
                typeof grpc.Client,
                _metropolis_node_core_curator_proto_api_CuratorClient
              > & { service: _metropolis_node_core_curator_proto_api_CuratorDefinition };
              CuratorLocal: SubtypeConstructor<
                typeof grpc.Client,
                _metropolis_node_core_curator_proto_api_CuratorLocalClient
              > & { service: _metropolis_node_core_curator_proto_api_CuratorLocalDefinition };
              GetCurrentLeaderRequest: MessageTypeDefinition<
                _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest,
                _metropolis_node_core_curator_proto_api_GetCurrentLeaderRequest__Output
              >;
              GetCurrentLeaderResponse: MessageTypeDefinition<
                _metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse,
                _metropolis_node_core_curator_proto_api_GetCurrentLeaderResponse__Output
              >;
              Node: MessageTypeDefinition<
                _metropolis_node_core_curator_proto_api_Node,
                _metropolis_node_core_curator_proto_api_Node__Output
              >;
              NodeRoles: MessageTypeDefinition<
                _metropolis_node_core_curator_proto_api_NodeRoles,
                _metropolis_node_core_curator_proto_api_NodeRoles__Output
              >;
              NodeStatus: MessageTypeDefinition<
                _metropolis_node_core_curator_proto_api_NodeStatus,
                _metropolis_node_core_curator_proto_api_NodeStatus__Output
              >;
              WatchEvent: MessageTypeDefinition<
                _metropolis_node_core_curator_proto_api_WatchEvent,
                _metropolis_node_core_curator_proto_api_WatchEvent__Output
              >;
              WatchRequest: MessageTypeDefinition<
                _metropolis_node_core_curator_proto_api_WatchRequest,
                _metropolis_node_core_curator_proto_api_WatchRequest__Output
              >;
            };
          };
        };
      };
    };
  };
}
