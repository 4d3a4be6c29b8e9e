// Stands in for Claude when there is no key. It goes by a few words in the customer's message.
import { call, mockClaude, reply, text } from 'stopwise/testing';

const WORD_MS = 40;

const HELP =
  'I am a scripted stand-in for Claude, so I know only a few things. I can show your orders, refund one of them, ' +
  'explain the returns policy, or arrange for a return to be collected.';

const blocksOf = ({ content }) => (typeof content === 'string' ? [text(content)] : content);
const textOf = (block) => blocksOf(block).reduce((all, each) => all + (each.text ?? ''), '');

export function demoClient() {
  const say = (words) => reply(words.split(/(?<= )/).map(text), { delayMs: WORD_MS });

  function answer({ body }) {
    const blocks = body.messages.filter(({ role }) => role !== 'system').flatMap(blocksOf);
    const heard = body.messages.filter(({ role }) => role === 'user').flatMap(blocksOf);
    const asked = heard.findLast(({ type }) => type === 'text').text.toLowerCase();
    const result = blocks.at(-1);
    if (result.type !== 'tool_result') return begin(asked);
    switch (blocks.find(({ id }) => id === result.tool_use_id).name) {
      case 'list_orders':
        return afterOrders(asked, textOf(result));
      case 'read_policy':
        return quote(result.content[0]);
      case 'refund':
        return say(result.is_error ? 'That refund was not paid.' : 'Done. The money is on its way back to your card.');
      default:
        return say(`Thank you. I have noted your choice: ${textOf(result)}.`);
    }
  }

  function begin(asked) {
    if (/news/.test(asked)) return say('A refund that waits for staff stays in their queue. You will see it here.');
    if (/policy/.test(asked)) return call('read_policy');
    if (/collect|pick/.test(asked)) return ['Of course. When would suit you?', call('choose_pickup')];
    return /order|refund/.test(asked) ? call('list_orders') : say(HELP);
  }

  function afterOrders(asked, lines) {
    if (!/refund/.test(asked)) return say('Those are your orders. I can refund any of them, or have one collected.');
    const orders = [...lines.matchAll(/^(\S+): (.*), (\d+) cents/gm)];
    const named = orders.find(([, id, item]) =>
      [id, ...item.split(' ')].some((word) => asked.includes(word.toLowerCase())),
    );
    if (!named) return say('Which of these would you like refunded?');
    const [, orderId, item, cents] = named;
    return [`I am sorry about the ${item.toLowerCase()}.`, call('refund', { orderId, cents: Number(cents) })];
  }

  function quote({ source, title, content }) {
    const blocks = content.map(({ text: sentence }, i) => {
      const place = { search_result_index: 0, start_block_index: i, end_block_index: i + 1 };
      const citation = { type: 'search_result_location', source, title, cited_text: sentence, ...place };
      return { ...text(`${sentence} `), citations: [citation] };
    });
    return reply(blocks, { delayMs: WORD_MS * 10 });
  }

  return mockClaude(answer).client();
}
