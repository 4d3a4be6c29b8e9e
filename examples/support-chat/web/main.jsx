import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { ChatPage } from './chat.jsx';
import { ChatsPage } from './chats.jsx';
import { StaffPage } from './staff.jsx';

// The chat's id is in the address, so a reload or a second tab shows the same chat.
const address = new URL(location.href);
const Page = { '/staff': StaffPage, '/chats': ChatsPage }[address.pathname] ?? ChatPage;
if (Page === ChatPage && !address.searchParams.has('chat')) {
  address.searchParams.set('chat', crypto.randomUUID());
  history.replaceState(null, '', address);
}

createRoot(document.getElementById('root')).render(
  <StrictMode>
    <Page id={address.searchParams.get('chat')} />
  </StrictMode>,
);
