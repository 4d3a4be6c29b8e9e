import '../../report/browser/page.js';
