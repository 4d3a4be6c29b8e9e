export type { McpClient } from './client.js';
export type { McpConfig, McpServerConfig } from './config.js';
export { type ConnectMcpOptions, connectMcp, type McpAuthProvider, type McpConnection } from './connect.js';
export { type McpProblem, type McpTool, type McpToolsOptions, mcpTools } from './tools.js';
