import { describe, expect, test } from 'vitest';
import { findPassages } from '../../src/context/passages.js';
import { rankTools } from '../../src/context/search.js';

describe('a search for tools', () => {
  const tools = Object.entries({
    create_pull_request: 'Opens a pull request, which can be merged later.',
    merge_pull_request: 'Merges a pull request.',
    list_pull_requests: 'Lists pull requests and their merge state.',
    get_reviews: 'Gets the reviews of a PR.',
    cancelSubscription: 'Ends a plan at once.',
    list_categories: 'Gives the kinds of product.',
    get_repository: 'Reads a project.',
    book_table: 'Réserve une table au café.',
    invoices: '会社の請求書を検索します。',
    weather: '明日の天気を調べます。',
    shipping: '查询订单的物流状态',
    refund: '为客户办理退款申请',
    balance: 'ตรวจสอบยอดเงินในบัญชี',
  }).map(([name, description]) => ({ name, description, parameters: '' }));

  test.each([
    ['merge PR', 'merge_pull_request'],
    ['list the PRs', 'list_pull_requests'],
    ['merging', 'merge_pull_request'],
    ['I want to cancel my subscriptions', 'cancelSubscription'],
    ['category', 'list_categories'],
    ['repo', 'get_repository'],
    ['cafe', 'book_table'],
    ['天気を教えて', 'weather'],
    ['請求', 'invoices'],
    ['查询物流', 'shipping'],
    ['我要退款', 'refund'],
    ['ยอดเงินเท่าไร', 'balance'],
  ])('for %s finds %s first', (query, name) => {
    expect(tools[rankTools(query, tools)[0]]?.name).toBe(name);
  });

  test.each(['', ' ', '(.*)+$', 'zebra'])('for %j finds nothing', (query) => {
    expect(rankTools(query, tools)).toEqual([]);
  });
});

describe('a search of long texts', () => {
  const noise = 'INFO the request was served, errors=0 在系统中处理请求。処理を続けます。\n'.repeat(150);

  test.each([
    ['ERROR', 'ERROR disk full'],
    ['what was the timeout of the request', 'gave up after two timeouts'],
    ['retry', 'it retried twice'],
    ['TypeError', 'Uncaught TypeError: x'],
    ['ORD-4417', 'ref ORD-4417 paid'],
    ['4417', 'id x4417b'],
    ['=>', 'a => b'],
    ['退款的原因', '客户申请退款，因为商品损坏'],
    ['配送先の住所を教えて', '配送先は東京都です'],
    ['Возврат', 'оформлен возврат денег'],
  ])('for %s shows %s first', (query, line) => {
    const sources = [{ id: 'a', label: 'a', text: `${noise}${line}\n${noise}` }];
    expect(findPassages(sources, { query, from: 0, count: 3, length: 200 }).passages[0]?.text).toContain(line);
  });
});
