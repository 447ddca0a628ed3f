/* Built twice. Both builds make their call at the same offset, from frames of different sizes. */
void plugin_call(void (*function)(void));

void plugin_call(void (*function)(void))
{
	volatile char frame[FRAME_BYTES];

	for (int i = 0; i < FRAME_BYTES; i++)
		frame[i] = 0;
	function();
	frame[0]++;
}
