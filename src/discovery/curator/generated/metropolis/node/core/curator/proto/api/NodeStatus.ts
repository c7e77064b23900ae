// Written by npm run generate:proto. Do not edit.
/* eslint @typescript-eslint/no-empty-object-type: off, @typescript-eslint/no-explicit-any: off */
// Original file: proto/curator.proto

export interface _metropolis_node_core_curator_proto_api_NodeStatus_RunningCurator {
  port?: number;
}

export interface _metropolis_node_core_curator_proto_api_NodeStatus_RunningCurator__Output {
  port: number;
}

export interface NodeStatus {
  externalAddress?: string;
  runningCurator?: _metropolis_node_core_curator_proto_api_NodeStatus_RunningCurator | null;
}

export interface NodeStatus__Output {
  externalAddress: string;
  runningCurator: _metropolis_node_core_curator_proto_api_NodeStatus_RunningCurator__Output | null;
}
