import 'core-js/actual/json';
