import { Group, Text } from '@mantine/core';

export function Brand() {
  return (
    <Group gap={8} mr="auto" wrap="nowrap">
      <img src="/logo.svg" alt="" width={24} height={24} />
      <Text fw={650} size="md">
        Belfry
      </Text>
    </Group>
  );
}
