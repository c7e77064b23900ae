// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
// Original file: proto/curator.proto

import type {
  NodeRoles as _metropolis_node_core_curator_proto_api_NodeRoles,
  NodeRoles__Output as _metropolis_node_core_curator_proto_api_NodeRoles__Output,
} from '../../../../../../metropolis/node/core/curator/proto/api/NodeRoles.js';
import type {
  NodeStatus as _metropolis_node_core_curator_proto_api_NodeStatus,
  NodeStatus__Output as _metropolis_node_core_curator_proto_api_NodeStatus__Output,
} from '../../../../../../metropolis/node/core/curator/proto/api/NodeStatus.js';

export interface Node {
  id?: string;
  roles?: _metropolis_node_core_curator_proto_api_NodeRoles | null;
  status?: _metropolis_node_core_curator_proto_api_NodeStatus | null;
}

export interface Node__Output {
  id: string;
  roles: _metropolis_node_core_curator_proto_api_NodeRoles__Output | null;
  status: _metropolis_node_core_curator_proto_api_NodeStatus__Output | null;
}
