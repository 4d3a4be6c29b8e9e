import { StrictMode } from 'react';
import { createRoot } from 'react-dom/client';
import { ChatPage } from './chat.jsx';
import { StaffPage } from './staff.jsx';

// The chat's id is in the address, so a reload or a second tab shows the same chat.
const address = new URL(location.href);
const isStaff = address.pathname === '/staff';
if (!isStaff && !address.searchParams.has('chat')) {
  address.searchParams.set('chat', crypto.randomUUID());
  history.replaceState(null, '', address);
}

createRoot(document.getElementById('root')).render(
  <StrictMode>{isStaff ? <StaffPage /> : <ChatPage id={address.searchParams.get('chat')} />}</StrictMode>,
);
