"""Reading a batch takes work in proportion to its size."""

import json

from gateway import Gateway


async def test_each_contact_of_a_batch_is_read_only_a_few_times(tmp_path, fakes):
    fake, reads, count = fakes.whatsapp, [], 200

    class Contact(dict):
        def get(self, *arguments):
            reads.append(arguments)
            return super().get(*arguments)

    (tmp_path / "config.yaml").write_text(json.dumps({"channels": {"whatsapp": {"main": fake.settings()}}}))
    gateway = Gateway.from_file(tmp_path / "config.yaml")
    contacts = [Contact(user_id=f"US.{n}", profile={"name": f"P{n}"}) for n in reversed(range(count))]
    change = fake.change(contacts=contacts, messages=[fake.item("hi", f"m{n}", n) for n in range(count)])
    messages = await gateway.channels["whatsapp/main"].adapter.parse(fake.envelope(change))
    await gateway.client.close()
    assert [message.sender_name for message in messages] == [f"P{n}" for n in range(count)]
    assert len(reads) <= 10 * count
