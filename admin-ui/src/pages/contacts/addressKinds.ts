/** Offered as suggestions. The server decides which kinds it takes. */
export const ADDRESS_KINDS = ['email', 'phone', 'fcm', 'apns', 'ntfy', 'telegram', 'slack_bot', 'wechat', 'wecom_app'];
