export type { LabApiServer } from './api-server.js';
export type { KubectlProxy } from './kubectl-proxy.js';
export { lacksLab, startLab, type Lab, type LabOptions, type LabUser } from './lab.js';
export { LeaseClient } from './lease-client.js';
export type { LabProcess } from './processes.js';
export { Middlebox } from './middlebox.js';
export { RequestDelayer } from './request-delayer.js';
