export const PAYMENT_HANGS_FOR_MS = 10_000;

/** In each, the first bystander is the one whose p99 the demo compares. */
export const STORIES = [
  {
    title: 'A burst of orders, and status reads that need the same 200 connections',
    seconds: 6.5,
    flood: {
      label: 'POST /orders',
      method: 'POST',
      path: '/orders',
      body: { item: 'teapot' },
      connections: 700,
    },
    bystanders: [{ label: 'GET /orders/:id', path: '/orders/1', connections: 5 }],
  },
  {
    title: 'One tenant floods billing, which has 100 connections for all tenants',
    seconds: 4,
    flood: { label: 'invoices, noisy', path: '/invoices', tenant: 'noisy', connections: 350 },
    bystanders: [
      { label: 'invoices, quiet', path: '/invoices', tenant: 'quiet', connections: 10 },
      { label: 'ops (critical)', path: '/ops/billing', connections: 1 },
    ],
  },
  {
    title: 'Payment hangs for 10 s, and shares 75 connections with search',
    seconds: 12,
    // Without bulkheads the shop only waits, so the two runs do not compete for the CPU.
    runsSideBySide: true,
    flood: { label: 'payment', method: 'POST', path: '/orders/1/payment', connections: 100 },
    bystanders: [{ label: 'search', path: '/search?q=tea', connections: 5 }],
  },
  {
    title: 'A flood of reports burns the CPU of the one thread that all routes share',
    seconds: 5,
    // Few connections, since a busy Node accepts only one in each turn of its loop, and the bystanders need theirs.
    flood: { label: 'daily report', path: '/reports/tomorrow', connections: 4, pipelining: 12 },
    bystanders: [
      { label: 'GET /health', path: '/health', connections: 1 },
      { label: 'GET /orders/:id', path: '/orders/1', connections: 1 },
    ],
  },
];
