// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
// Original file: proto/curator.proto

import type {
  Node as _metropolis_node_core_curator_proto_api_Node,
  Node__Output as _metropolis_node_core_curator_proto_api_Node__Output,
} from '../../../../../../metropolis/node/core/curator/proto/api/Node.js';

export interface _metropolis_node_core_curator_proto_api_WatchEvent_NodeTombstone {
  nodeId?: string;
}

export interface _metropolis_node_core_curator_proto_api_WatchEvent_NodeTombstone__Output {
  nodeId: string;
}

// Original file: proto/curator.proto

export const _metropolis_node_core_curator_proto_api_WatchEvent_Progress = {
  PROGRESS_UNSPECIFIED: 0,
  PROGRESS_LAST_BACKLOGGED: 1,
} as const;

export type _metropolis_node_core_curator_proto_api_WatchEvent_Progress =
  'PROGRESS_UNSPECIFIED' | 0 | 'PROGRESS_LAST_BACKLOGGED' | 1;

export type _metropolis_node_core_curator_proto_api_WatchEvent_Progress__Output =
  (typeof _metropolis_node_core_curator_proto_api_WatchEvent_Progress)[keyof typeof _metropolis_node_core_curator_proto_api_WatchEvent_Progress];

export interface WatchEvent {
  nodes?: _metropolis_node_core_curator_proto_api_Node[];
  progress?: _metropolis_node_core_curator_proto_api_WatchEvent_Progress;
  nodeTombstones?: _metropolis_node_core_curator_proto_api_WatchEvent_NodeTombstone[];
}

export interface WatchEvent__Output {
  nodes: _metropolis_node_core_curator_proto_api_Node__Output[];
  progress: _metropolis_node_core_curator_proto_api_WatchEvent_Progress__Output;
  nodeTombstones: _metropolis_node_core_curator_proto_api_WatchEvent_NodeTombstone__Output[];
}
